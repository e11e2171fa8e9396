//! Model providers: their settings and API keys, and what they are offered.

use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::answer;
use crate::support::*;

fn hub_with_provider(provider: &MockServer) -> TestHub {
    TestHub::new(&[]).with_env("OPENAI_BASE_URL", &provider.url).with_env("OPENAI_API_KEY", "sk-made-up-key")
}

/// Asks with no API key. A mock proxy makes sure that no request can reach a real provider.
fn ask_without_a_key(flags: &str) -> CommandOutput {
    let proxy = MockServer::start(|_, _| StatusCode::FORBIDDEN.into_response());
    let output = TestHub::new(&[]).with_env("ALL_PROXY", &proxy.url).ask(flags, "hi");
    assert_eq!(proxy.seen(), [] as [String; 0]);
    output
}

#[test]
fn a_rejected_api_key_is_reported_and_masked() {
    let provider = MockServer::start(|request, _| {
        (StatusCode::UNAUTHORIZED, format!("bad {:?}", request.headers["authorization"])).into_response()
    });
    assert_snapshot!(hub_with_provider(&provider).ask("--model openai/m", "hi"), @r#"
    exit code: 1
    --- stdout
    {"outcome":"error","value":null,"error":"the model's provider answered 401: bad \"Bearer [secret]\"\n  help: check its API key in .env","approval":null}
    --- stderr
    error: the model's provider answered 401: bad "Bearer [secret]"
      help: check its API key in .env
    "#);
}

#[test]
fn asking_without_a_model_says_what_to_set() {
    assert_snapshot!(ask_without_a_key(""), @r#"
    exit code: 2
    --- stdout
    {"outcome":"invalid","value":null,"error":"no model is set\n  help: set `model` in hub.lua or on the agent, or HUBRUN_MODEL in .env, to openai/NAME, anthropic/NAME, azure/NAME, gemini/NAME, openrouter/NAME, ollama/NAME, claude-local or codex-local","approval":null}
    --- stderr
    error: no model is set
      help: set `model` in hub.lua or on the agent, or HUBRUN_MODEL in .env, to openai/NAME, anthropic/NAME, azure/NAME, gemini/NAME, openrouter/NAME, ollama/NAME, claude-local or codex-local
    "#);
}

#[test]
fn asking_anthropic_without_a_key_says_what_to_set() {
    assert_snapshot!(ask_without_a_key("--model anthropic/m"), @r#"
    exit code: 2
    --- stdout
    {"outcome":"invalid","value":null,"error":"ANTHROPIC_API_KEY is not set\n  help: set it in .env","approval":null}
    --- stderr
    error: ANTHROPIC_API_KEY is not set
      help: set it in .env
    "#);
}

#[test]
fn asking_openai_without_a_key_says_what_to_set() {
    assert_snapshot!(ask_without_a_key("--model openai/m"), @r#"
    exit code: 2
    --- stdout
    {"outcome":"invalid","value":null,"error":"OPENAI_API_KEY is not set\n  help: set it in .env, or set OPENAI_BASE_URL to a server that needs none","approval":null}
    --- stderr
    error: OPENAI_API_KEY is not set
      help: set it in .env, or set OPENAI_BASE_URL to a server that needs none
    "#);
}

#[test]
fn check_lists_the_valid_forms_of_a_model_name() {
    let hub = TestHub::new(&[("hub.lua", "hub 'desk' { model = 'gpt' }")]);
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: `model` of hub "desk": "gpt" is not a model
      --> hub.lua:1
      help: write openai/NAME, anthropic/NAME, azure/NAME, gemini/NAME, openrouter/NAME, ollama/NAME, claude-local or codex-local
    "#);
}

#[test]
fn tools_still_work_when_the_model_name_is_invalid() {
    let hub = TestHub::new(&[("hub.lua", "hub 'desk' { model = 'gpt' }")]);
    assert_eq!(hub.run("call current_time --json").assert_exit_code(0).json()["outcome"], "ok");
}

#[test]
fn loopback_never_goes_through_a_proxy() {
    let proxy = MockServer::start(|_, _| StatusCode::FORBIDDEN.into_response());
    let page = MockServer::start(|_, _| "direct".into_response());
    let uses = format!("uses = {{ http = {{ '{}' }} }},", page.url);
    let script = tool("fetch", &uses, &format!("ctx.http.get('{}').body", page.url));
    let hub = super::hub(&MockModel::start(), &script).with_env("HTTP_PROXY", &proxy.url);
    assert_eq!(answer(&hub, "", "fetch({})"), "got: direct");
    assert_eq!(proxy.seen(), [] as [String; 0]);
}

#[test]
fn a_models_table_works_in_lua_rhai_and_markdown() {
    for (path, script) in [
        (
            "agents/a.lua",
            "agent 'a' { model = { name = 'ollama/m', base_url = '${URL}', max_tokens = 50, reasoning = 'low', temperature = 0 } }",
        ),
        (
            "agents/a.rhai",
            r#"agent("a", #{ model: #{ name: "ollama/m", base_url: "${URL}", max_tokens: 50, reasoning: "low", temperature: 0.0 } });"#,
        ),
        (
            "agents/a.md",
            "---\nmodel:\n  name: ollama/m\n  base_url: ${URL}\n  max_tokens: 50\n  reasoning: Low\n  temperature: 0\n---\nHelp.",
        ),
    ] {
        let model = MockModel::start();
        assert_eq!(answer(&TestHub::new(&[(path, script)]).with_env("URL", &model.mock.url), "--agent a", "hi"), "hi");
        let request = &model.requests()[0];
        let settings = ["model", "max_tokens", "reasoning_effort", "temperature"].map(|field| &request[field]);
        assert_eq!(json!(settings), json!(["m", 50, "low", 0.0]), "{path}");
    }
}

#[test]
fn check_names_each_mistake_in_a_models_table() {
    for (fields, message) in [
        ("max_tokens = 5", "missing field `name`"),
        ("name = 'openai/m', max_token = 5", "did you mean `max_tokens`?"),
        ("name = 'openai/m', max_tokens = 0", "`max_tokens`"),
        ("name = 'openai/m', api = 'response'", "did you mean `responses`?"),
        ("name = 'openai/m', reasoning = 'hard'", "one of none, minimal, low"),
        ("name = 'openai/m', reasoning = 2000", "openai/m takes no number for `reasoning`"),
        ("name = 'openai/m', temperature = 7", "from 0 to 2"),
        ("name = 'openai/m', base_url = 'localhost:8000'", "begins with http://"),
        ("name = 'anthropic/m', api = 'chat'", "anthropic/m takes no `api`"),
        ("name = 'openai/m', fallback = { 'gpt' }", "`fallback`: \"gpt\" is not a model"),
    ] {
        let hub = TestHub::new(&[("hub.lua", &format!("hub 'desk' {{ model = {{ {fields} }} }}"))]);
        hub.run("check").assert_exit_code(1).assert_stderr_contains(message);
    }
}

#[test]
fn an_odd_parameter_is_renamed_for_the_model_and_check_says_so() {
    let model = MockModel::start();
    let hub = super::hub(&model, &tool("list", "params = { ['$top'] = t.integer() },", "args['$top']"));
    assert_eq!(answer(&hub, "", r#"list({"_top":3})"#), "got: 3");
    assert!(!model.requests()[0].to_string().contains("$top"));
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 0
    --- stdout
    ok: 3 files, 1 warning
    --- stderr
    warning: some model providers refuse the schema of "list", so agents get an adapted one: its parameter `$top` is offered as `_top`
      --> tools/more.lua:1
    "#);
}

#[test]
fn check_warns_of_an_agent_with_more_tools_than_openai_takes() {
    let tools: String = (0..130).map(|number| tool(&format!("t{number:03}"), "", "1")).collect();
    let agents = "agent 'all' { tools = { 't*' } }\nagent 'coder' { tools = { 't*', 'find_tools', 'run_lua' } }";
    let hub = TestHub::new(&[
        ("hub.lua", "hub 'desk' { model = 'openai/m', agent = 'coder' }"),
        ("tools/many.lua", &tools),
        ("tools/agents.lua", agents),
    ]);
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 0
    --- stdout
    ok: 3 files, 1 warning
    --- stderr
    warning: agent "all": the model takes 128 tools, so 2 are withheld from it, beginning with "t128"
      --> tools/agents.lua:1
      help: list fewer in the agent's `tools`, or add `find_tools` and `run_lua` for code mode
    "#);
}
