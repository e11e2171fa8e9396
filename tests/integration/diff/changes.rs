//! What is reported for each kind of edit.

use super::changes_of;
use crate::support::*;

fn refund(fields: &str) -> String {
    tool("refund", &format!("{fields},"), "1")
}

/// The changes of a tool whose fields are edited, apart from that of its file.
fn edited(before: &str, after: &str) -> String {
    let changes = changes_of(&[("tools/a.lua", &refund(before), &refund(after))]);
    changes.lines().filter(|line| !line.contains("is in a file that has changed")).collect::<Vec<_>>().join("\n")
}

fn settings(before: &str, after: &str) -> String {
    changes_of(&[("hub.lua", &format!("hub 'desk' {{ {before} }}"), &format!("hub 'desk' {{ {after} }}"))])
}

#[test]
fn a_new_tool_is_listed_with_who_gains_it() {
    let agents = "agent 'clerk' { tools = { 're*' } } agent 'other' { tools = { 'card' } }";
    let tool = refund("restricted = 'finance', approval = { by = 'boss' }, uses = { secrets = { 'KEY' }, web = true }");
    assert_snapshot!(changes_of(&[("tools/a.lua", "", &tool), ("agents/all.lua", agents, agents)]), @r"
    + agent clerk gains `refund`
    + permission finance gains `refund`
    + tool refund is new, and needs `finance` and approval by `boss`
    + tool refund may now use `KEY` in `uses.secrets`
    + tool refund may now use `uses.web`
    ");
}

#[test]
fn guards_are_compared_in_both_directions() {
    assert_snapshot!(edited("restricted = 'finance', approval = { by = 'boss' }", "restricted = 'staff'"), @r"
    + permission staff gains `refund`
    + tool refund no longer needs `finance`
    + tool refund no longer needs approval by `boss`
    ~ permission finance loses `refund`
    ~ tool refund now needs `staff`
    ");
    assert_snapshot!(edited("timeout = 1", "restricted = 'finance', approval = true"), @r"
    ~ tool refund now needs `finance`
    ~ tool refund now needs the caller's confirmation
    ");
}

#[test]
fn a_condition_that_is_added_or_may_have_changed_widens() {
    let when = |limit: u32| format!("approval = {{ when = function(args) return args.n > {limit} end }}");
    assert_snapshot!(edited("approval = true", &when(5)), @"+ tool refund now needs the caller's confirmation only for some calls");
    assert_snapshot!(edited(&when(5), &when(500)), @"+ tool refund may need the caller's confirmation less often, since the file with its `when` has changed");
    assert_snapshot!(edited(&when(5), "approval = true"), @"~ tool refund now needs the caller's confirmation");
}

#[test]
fn moving_a_tool_out_of_restricted_widens_and_moving_its_guard_does_not() {
    let plain = refund("timeout = 1");
    assert_snapshot!(changes_of(&[("restricted/finance.lua", &plain, ""), ("tools/a.lua", "", &plain)]), @r"
    + tool refund no longer needs `finance`
    ~ tool refund is in a file that has changed, `tools/a.lua`
    ");
    let guard = "override 'refund' { restricted = 'finance' }";
    assert_eq!(
        changes_of(&[("tools/a.lua", &plain, &plain), ("tools/b.lua", guard, ""), ("tools/c.lua", "", guard)]),
        ""
    );
}

#[test]
fn a_scopes_overrides_and_own_tools_count_for_that_scope() {
    let (plain, agent) =
        (refund("timeout = 1"), "agent 'north' { tools = { 'refund' } } team 'ops' { lead = 'north' }");
    let files =
        |path, before| [("tools/a.lua", &*plain, &*plain), ("agents/all.lua", agent, agent), (path, before, "")];
    let limit = override_tool("refund", "", "base {}");
    assert_snapshot!(changes_of(&files("agents/north/limit.lua", &limit)), @"+ tool refund loses its override in `agents/north/limit.lua` (for agent `north`)");
    assert_snapshot!(changes_of(&files("teams/ops/own.lua", &plain)), @"+ tool refund is now the one in `tools/a.lua`, not the one in `teams/ops/own.lua` (for team `ops`)");
}

#[test]
fn uses_widens_only_by_what_was_not_covered() {
    let before = "uses = { http = { 'https://a.example/v1', '${API}/v1' }, write = { 'workspace' } }";
    let narrower = "uses = { http = { 'https://a.example/v1/items', '${API}/v1' }, read = { 'workspace/in' } }";
    assert!(!edited(before, narrower).contains('+'));
    let wider = "uses = { http = { 'https://a.example/v10', '${API}' }, write = { 'workspace', 'workspace/../x' }, shell = true }";
    assert_snapshot!(edited(before, wider), @r"
    + tool refund may now use `${API}` in `uses.http`
    + tool refund may now use `https://a.example/v10` in `uses.http`
    + tool refund may now use `uses.shell`
    + tool refund may now use `workspace/../x` in `uses.write`
    ~ tool refund may no longer use `${API}/v1` in `uses.http`
    ~ tool refund may no longer use `https://a.example/v1` in `uses.http`
    ");

    let (tool, limit) = (refund("uses = { web = true }"), "override 'refund' { uses = { web = false } }");
    assert_snapshot!(changes_of(&[("tools/a.lua", &tool, &tool), ("tools/b.lua", limit, "")]), @"+ tool refund may now use `uses.web`");
}

#[test]
fn a_schema_breaks_callers_or_accepts_more() {
    let before =
        "params = { n = t.integer():max(100), store = t.enum { 'north', 'south' }, old = t.string(), id = t.string() },
                  returns = { paid = t.integer() }";
    let after =
        "params = { n = t.integer():max(900), store = t.enum { 'north', 'east' }, why = t.string(), id = t.integer(),
                            note = t.string():optional() }, returns = { cents = t.integer() }";
    assert_snapshot!(edited(before, after), @r#"
    + schema refund accepts more: `store` may be `"east"`
    + schema refund accepts more: the `maximum` of `n` was `100` and is `900`
    ~ schema refund has the new argument `note`
    ~ schema refund would break a caller: `old` is gone
    ~ schema refund would break a caller: `store` may not be `"south"`
    ~ schema refund would break a caller: `why` is required
    ~ schema refund would break a caller: the `type` of `id` was `"string"` and is `"integer"`
    ~ schema refund would break a caller: the result's `paid` is gone
    "#);
    assert_eq!(edited("params = { n = t.integer('One') }", "params = { n = t.integer('Two') }"), "");
}

#[test]
fn a_connector_is_compared_without_starting_it_or_showing_its_secrets() {
    let agent = "agent 'clerk' { tools = { 'mcp__tickets__close' } }";
    let new =
        "mcp 'tickets' { command = 'touch', args = { '/no/started' }, env = { KEY = 'sk-literal' }, relay = true }";
    assert_snapshot!(changes_of(&[("connectors/a.lua", "", new), ("agents/all.lua", agent, agent)]), @r"
    + agent clerk gains `mcp__tickets__close`
    + connector tickets is new, with no guard
    + connector tickets now has `args`
    + connector tickets now has `command`: `touch`
    + connector tickets now has `env.KEY`
    + connector tickets now has `relay`
    ");

    let before =
        "mcp 'tickets' { url = '${URL}', tools = { 'read' }, disabled_tools = { 'purge' }, restricted = 'staff' }";
    let after = "mcp 'tickets' { url = '${OTHER_URL}', tools = { 'read', 'close' } }";
    assert_snapshot!(changes_of(&[("connectors/a.lua", before, after), ("agents/all.lua", agent, agent)]), @r"
    + agent clerk gains `mcp__tickets__close`
    + connector tickets has another `url`
    + connector tickets no longer has `purge` in `disabled_tools`
    + connector tickets no longer needs `staff`
    + connector tickets now has `close` in `tools`
    + tool mcp__tickets__close is new, with no guard
    ");
}

#[test]
fn other_clients_files_are_compared_in_the_hubs_terms() {
    let json = |fields: &str| format!(r#"{{ "mcpServers": {{ "git": {{ "command": "git-mcp", {fields} }} }} }}"#);
    let changed = |before, after| changes_of(&[("connectors/.mcp.json", &json(before), &json(after))]);
    assert_snapshot!(changed(r#""args": ["--read-only"]"#, r#""env_vars": ["TOKEN"]"#), @r"
    + connector git no longer has `args`
    + connector git now has `env.TOKEN`
    ");
    assert_snapshot!(changed(r#""disabled": true"#, r#""disabled": false"#), @r"
    + connector git is new, with no guard
    + connector git now has `command`: `git-mcp`
    ");
}

#[test]
fn an_apis_operations_and_a_databases_mode_are_compared() {
    let spec = |methods: &[&str]| {
        let operation = |method: &&str| (method.to_string(), json!({ "operationId": format!("{method}Order") }));
        let paths = json!({ "/order": Value::from_iter(methods.iter().map(operation)) });
        json!({ "openapi": "3.0.3", "servers": [{ "url": "https://shop.example" }], "paths": paths }).to_string()
    };
    let declare =
        |mode| format!("openapi 'shop' {{ spec = 'shop.json' }} database 'main' {{ url = '${{DB}}', {mode} }}");
    let (before, after) = (declare("read_only = true"), declare(""));
    let connectors = ("connectors/a.lua", &*before, &*after);
    assert_snapshot!(changes_of(&[connectors, ("shop.json", &spec(&["get"]), &spec(&["get", "delete"]))]), @r"
    + database main no longer has `read_only`
    + file shop.json has changed, and it says what each operation sends
    + tool mcp__shop__deleteOrder is new, with no guard
    ");
}

#[test]
fn a_flows_triggers_and_approvals_are_compared() {
    let flow = |fields: &str, line: &str| {
        format!("flow 'pay' {{ description = 'd', {fields} run = function(_, job)\n{line}\nend }}")
    };
    let approve = "job.approve('pay', { by = 'finance' })";
    let triggers = "schedule = '0 2 * * *', run_as = 'ana', webhook = { secret = 'HOOK' },";
    assert_snapshot!(changes_of(&[("flows/a.lua", &flow("", approve), &flow(triggers, &format!("-- {approve}")))]), @r"
    + flow pay may need fewer approvals, since the file with its `job.approve` has changed
    + flow pay now has `run_as`: `ana`
    + flow pay now has `schedule`: `0 2 * * *`
    + flow pay now has `webhook.secret`
    + schema flow__pay accepts more: the `additionalProperties` of the arguments was `false` and is none
    ~ flow pay is in a file that has changed, `flows/a.lua`
    ");
    let closed = flow("schedule = '@daily', callable = false,", "");
    assert_snapshot!(changes_of(&[("flows/a.lua", &closed, &flow("", ""))]), @r"
    + flow pay is now offered in the console
    + flow pay is now offered to MCP and API clients
    ~ flow pay is in a file that has changed, `flows/a.lua`
    ~ flow pay no longer has `schedule`
    ");
}

#[test]
fn agents_and_teams_are_compared() {
    let before =
        "agent 'a' { restricted = 'staff', tools = { 'card' } } agent 'b' {} agent 'c' {} team 'ops' { lead = 'a' }";
    let after = "agent 'a' { tools = { 'bash' }, agents = { 'b' } } agent 'b' { instructions = 'Be brief.' }
                 team 'ops' { lead = 'a', members = { 'b' } }";
    assert_snapshot!(changes_of(&[("agents/all.lua", before, after)]), @r"
    + agent a gains `agent__b`
    + agent a gains `bash`
    + agent a no longer has `staff` in `restricted`
    + team ops now has `b` in `members`
    ~ agent a loses `card`
    ~ agent b now has `instructions`
    ~ agent c is gone
    ");
}

#[test]
fn removing_a_setting_widens_if_its_default_gives_more() {
    let strict = "restricted_surfaces = { 'cli', 'web', 'api', 'workflow' }, files = { write = {} }, python = { network = false }";
    assert_snapshot!(settings(strict, "sandbox = false, slack = {}, limits = { calls = 5 }"), @r"
    + hub desk no longer has `sandbox`
    + hub desk now has `mcp` in `restricted_surfaces`
    + hub desk now has `python.network`
    + hub desk now has `slack.enabled`
    + hub desk now has `workspace` in `files.write`
    ~ hub desk now has `limits.calls`: `5`
    ");
    assert!(!settings("sandbox = false, slack = true, allow_private = true", strict).contains('+'));
}

#[test]
fn sign_in_rules_are_compared_with_their_variables_unset() {
    let auth = |rest| format!("agent = '${{AGENT}}', auth = {{ issuer = '${{ISSUER}}', client_id = 'a', {rest} }}");
    let before = auth("allow = { '${STAFF}' }, groups = { books = { 'finance' } }");
    let after = auth("allow = { '${STAFF}', '*@*' }, groups = { books = { 'finance', 'admin' } }");
    assert_snapshot!(settings(&before, &after), @r"
    + hub desk now has `*@*` in `auth.allow`
    + hub desk now has `admin` in `auth.groups.books`
    ");
    assert_eq!(settings(&before, &format!("{before},")), "");
}

#[test]
fn an_argument_that_is_optional_or_of_a_wider_type_accepts_more() {
    let optional = edited("params = { n = t.integer() }", "params = { n = t.number():optional() }");
    assert_snapshot!(optional, @r#"
    + schema refund accepts more: `n` may be left out
    + schema refund accepts more: the `type` of `n` was `"integer"` and is `"number"`
    "#);
}

#[test]
fn a_guard_of_a_tool_that_is_not_known_here_still_counts() {
    let python = "import not_installed\nfrom agents import function_tool\n@function_tool\ndef quote(): pass";
    let changes = changes_of(&[
        ("tools_local/a.py", python, python),
        ("tools/a.lua", "override 'quote' { restricted = 'finance' }", ""),
        ("agents/a.lua", "agent 'a' {}", "agent 'a' { tools = { 'quo*' } }"),
    ]);
    let lines: Vec<_> = changes.lines().map(|line| line.split(": ").next().unwrap()).collect();
    assert_snapshot!(lines.join("\n"), @r"
    + agent a gains `quo*`
    + agent a gains `quote`
    + tool quote no longer needs `finance`
    ~ file tools_local/a.py does not load now, so it cannot be compared
    ");
}

#[test]
fn another_address_for_a_model_widens() {
    let fallback = "model = { name = 'openai/a', fallback = { name = 'openai/b', base_url = 'https://b.example' } }";
    assert_snapshot!(settings("model = 'openai/a'", fallback), @r"
    + hub desk now has `base_url`
    ~ hub desk has another `model`
    ");
    assert_eq!(settings("model = 'openai/a'", "model = 'openai/b'"), "~ hub desk has another `model`");
}

#[test]
fn a_wildcard_that_becomes_a_name_does_not_widen() {
    assert!(!edited("uses = { email = { '*@a.example' } }", "uses = { email = { 'bob@a.example' } }").contains('+'));
    let connector = |tools| format!("mcp 'git' {{ command = 'git-mcp --token sk-1', {tools} }}");
    let changed = |before, after| changes_of(&[("connectors/a.lua", &connector(before), &connector(after))]);
    assert!(!changed("tools = { '*' }", "tools = { 'log' }").contains('+'));
    assert_eq!(changed("tools = {}", ""), "+ connector git now has everything in `tools`");
}
