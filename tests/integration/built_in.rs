//! The built-in tools.

use axum::response::{Html, IntoResponse, Redirect};

use crate::support::*;

fn value(hub: &TestHub, tool: &str, args: Value) -> Value {
    let result = hub.call(tool, &args);
    assert_eq!(result["outcome"], "ok", "{result}");
    result["value"].clone()
}

#[test]
fn files_are_read_in_pages_listed_and_searched_within_the_hubs_folders() {
    let hub = TestHub::new(&[
        ("workspace/a.txt", "\u{feff}one\r\ntwo\r\nthree\r\n"),
        ("raw_data/deep/b.csv", "two"),
        ("raw_data/.env", "two=2"),
        ("data/c.txt", "two"),
    ]);
    std::os::unix::fs::symlink(hub.path("data"), hub.path("workspace/link")).unwrap();
    assert_eq!(
        value(&hub, "read_file", json!({ "path": "workspace/a.txt", "limit": 2 })),
        "one\ntwo\n[lines 1 to 2 of 3; continue with offset=3]"
    );
    assert_eq!(hub.ok("call read_file path=workspace/a.txt offset=3"), "three");
    assert_eq!(hub.ok("call list_files"), "raw_data/deep/b.csv\nworkspace/a.txt");
    assert_eq!(hub.ok("call list_files glob=*.CSV"), "raw_data/deep/b.csv");
    assert_eq!(hub.ok("call grep_files pattern=^two$ path=workspace"), "workspace/a.txt:2:two");
    for path in ["data/c.txt", "workspace/link/c.txt", "workspace/../hub.lua", "raw_data/.env"] {
        hub.run(&format!("call read_file path={path}")).assert_exit_code(3);
    }
    hub.write("hub.lua", "hub 'desk' { files = { read = { '.' } } }");
    hub.write("restricted/notes.txt", "two");
    assert_eq!(
        hub.ok("call grep_files pattern=two"),
        "data/c.txt:1:two\nraw_data/deep/b.csv:1:two\nworkspace/a.txt:2:two\nworkspace/link/c.txt:1:two"
    );
}

#[test]
fn writing_needs_its_permission_and_an_edit_needs_one_match() {
    let hub = TestHub::new(&[("workspace/a.txt", "a\r\nb\r\nb%")]);
    hub.run("call write_file path=workspace/x content=1").assert_exit_code(3);
    hub.ok("grant local write");
    hub.run("call write_file path=knowledge/x content=1").assert_exit_code(3);
    hub.run("call edit_file path=workspace/a.txt old=b new=c").assert_exit_code(1).assert_stderr_contains("2 times");
    value(&hub, "edit_file", json!({ "path": "workspace/a.txt", "old": "a\nb", "new": "%1\nc" }));
    assert_eq!(hub.read("workspace/a.txt"), "%1\r\nc\r\nb%");
}

#[test]
fn bash_runs_in_the_sandbox() {
    let hub = TestHub::new(&[(".env", "PIN=hidden-pin"), ("knowledge/a.md", "known")]);
    hub.ok("grant local shell");
    assert_eq!(value(&hub, "bash", json!({ "command": "cat ../knowledge/a.md | tee copy; echo $PIN" })), "known");
    assert_eq!(hub.read("workspace/copy"), "known");
    for command in ["cat ../.env", "echo x > ../hub.lua", "echo x > ../knowledge/a.md"] {
        assert_contains(&hub.call("bash", &json!({ "command": command }))["error"], "Permission denied");
    }
}

#[test]
fn a_hubs_own_tool_replaces_a_built_in_one() {
    let hub = TestHub::new(&[
        ("tools/a.lua", &tool("card", "", "'mine'")),
        ("agents/a.lua", &format!("agent 'a' {{}} {}", tool("web_fetch", "", "'its own'"))),
    ]);
    assert_eq!([hub.ok("call card"), hub.ok("call web_fetch --agent a")], ["mine", "its own"]);
}

#[test]
fn knowledge_is_ranked_and_follows_its_files() {
    let hub = TestHub::new(&[
        ("knowledge/returns.md", "\u{feff}---\r\nname: Returns\r\nkeywords: [refund]\r\n---\r\nWithin 30 days."),
        ("knowledge/shop/hours.md", "We open at nine. No refunds on Sundays, in the café or elsewhere."),
        ("skills/count/SKILL.md", "---\ndescription: Count stock\n---\nCount twice."),
        ("skills/count/sheet.csv", "a"),
    ]);
    let mut client = McpClient::new(&hub, "");
    let mut search = |query: &str| {
        column(
            &serde_json::from_str(&McpClient::text_of(&client.call("search_knowledge", json!({ "query": query }))))
                .unwrap(),
            "name",
        )
    };
    assert_eq!(search("refunding \"NEAR( -"), ["Returns", "shop/hours"]);
    assert_eq!(search("CAFE"), ["shop/hours"]);
    hub.write("knowledge/shop/hours.md", "Closed.");
    std::fs::remove_file(hub.path("knowledge/returns.md")).unwrap();
    assert!(search("refund").is_empty() && search("?").is_empty());
    assert_eq!(hub.ok("call read_knowledge name=Shop/Hours"), "Closed.");
    assert_eq!(value(&hub, "list_skills", json!({}))[0]["description"], "Count stock");
    assert_eq!(
        hub.ok("call load_skill name=count"),
        "Count twice.\n\nIts files, for read_file:\nskills/count/sheet.csv"
    );
    hub.run("call load_skill name=../x").assert_exit_code(1).assert_stderr_contains("there are: count");
}

#[test]
fn web_fetch_gives_markdown_and_refuses_private_addresses_on_every_hop() {
    let inner = MockServer::start(|_, _| "inner".into_response());
    let onward = inner.url.clone();
    let site = MockServer::start(move |request, _| match request.uri.path() {
        "/away" => Redirect::temporary(&onward).into_response(),
        "/old" => ([("content-type", "text/html; charset=ISO-8859-1")], &b"<p>caf\xe9"[..]).into_response(),
        _ => Html("<script>x()</script><h1>Lamps</h1><a href='/a'>more</a>").into_response(),
    });
    let hub = TestHub::new(&[]);
    for url in
        [site.url.clone(), site.url.replace("127.0.0.1", "localhost"), site.url.replace("127.0.0.1", "2130706433")]
    {
        hub.run(&format!("call web_fetch url={url}")).assert_exit_code(3).assert_stderr_contains("allow_private");
    }
    assert!(site.seen().is_empty());
    hub.write("hub.lua", &format!("hub 'desk' {{ allow_private = {{ '{}' }} }}", site.url));
    assert_eq!(hub.ok(&format!("call web_fetch url={}", site.url)), "# Lamps\n\n[more](/a)");
    assert_eq!(hub.ok(&format!("call web_fetch url={}/old", site.url)), "café");
    hub.run(&format!("call web_fetch url={}/away", site.url)).assert_exit_code(3);
    assert!(inner.seen().is_empty());
}

#[test]
fn web_search_asks_the_engine_that_is_set() {
    let engine = MockServer::start(|request, _| {
        match request.uri.path() {
        "/search" => json!({ "results": [{ "title": "A & B", "url": "https://a.example/", "content": "searxng" }] }).to_string().into_response(),
        "/brave" if request.headers["x-subscription-token"] == "brave-key" => {
            json!({ "web": { "results": [{ "title": "A &amp; B", "url": "https://a.example/", "description": "<strong>brave</strong>" }] } }).to_string().into_response()
        }
        _ => r#"<a rel="nofollow" class="result__a" href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.example%2F&amp;rut=1">A &amp; <b>B</b></a>
                <a class="result__snippet" href="x">duck</a>"#.into_response(),
    }
    });
    let (hub, url) = (TestHub::new(&[]), &engine.url);
    for (variables, snippet) in [
        (format!("SEARXNG_URL={url}/"), "searxng"),
        (format!("BRAVE_API_KEY=brave-key\nBRAVE_URL={url}/brave"), "brave"),
        (format!("DUCKDUCKGO_URL={url}/html/"), "duck"),
    ] {
        hub.write(".env", &variables);
        assert_eq!(
            value(&hub, "web_search", json!({ "query": "a&b" })),
            json!([{ "snippet": snippet, "title": "A & B", "url": "https://a.example/" }])
        );
    }
    assert!(engine.seen().iter().all(|request| request.contains("q=a%26b")));
}

#[test]
fn a_card_is_clean_html_with_a_text_form() {
    let (hub, args) =
        (TestHub::new(&[]), json!({ "title": "<i>", "html": "<b onclick='x()'>14</b><script>x()</script>" }));
    assert_eq!(value(&hub, "card", args)[1]["resource"]["text"], "<section><h2>&lt;i&gt;</h2><b>14</b></section>");
    assert_eq!(hub.ok("call card html=<b>14</b>"), "**14**");
    assert_contains(&hub.call("card", &json!({ "html": "<div>".repeat(5000) }))["error"], "nests over");
}

#[test]
fn memory_is_each_callers_own_and_says_when_it_searches_words_only() {
    let hub = TestHub::new(&[]);
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    server.mcp(
        &token,
        "tools/call",
        json!({ "name": "capture_thought", "arguments": { "content": "The sofas are late", "tags": ["orders"] } }),
    );
    let found = hub.json("call search_thoughts query=sofa --as ana")["value"].clone();
    assert_eq!(
        (column(&found["thoughts"], "text"), &found["by"]),
        (vec!["The sofas are late".into()], &json!("words"))
    );
    assert_eq!(hub.json("call get_stats --as ana")["value"]["tags"], json!({ "orders": 1 }));
    assert_eq!(hub.json("call search_thoughts query=sofa --as ben")["value"]["thoughts"], json!([]));
    assert_eq!(hub.ok("call browse_recent --as ben"), "[]");

    let endpoint = MockServer::start(|_, body| {
        let vector = |text: &Value| json!({ "embedding": if text == "lamp" { [0, 3] } else { [2, 0] } });
        let input = &serde_json::from_str::<Value>(&body).unwrap()["input"];
        json!({ "data": input.as_array().unwrap().iter().map(vector).collect::<Value>() }).to_string().into_response()
    });
    let hub = hub.with_env("HUBRUN_EMBEDDINGS", "ollama/e").with_env("OLLAMA_HOST", &endpoint.url);
    let count = |query| {
        hub.json(&format!("call search_thoughts query={query} --as ana"))["value"]["thoughts"].as_array().unwrap().len()
    };
    assert_eq!((count("couch"), count("lamp")), (1, 0));
}

#[test]
fn without_a_browser_the_hub_starts_and_says_once_how_to_install_it() {
    let hub = TestHub::new(&[("hub.lua", "hub 'desk' { browser = true }")]).with_env("PATH", "");
    let mut client = McpClient::new(&hub, "");
    assert_contains(&client.text("current_time"), "weekday");
    assert_eq!(client.process.log().matches("install Node.js").count(), 1);
    hub.run("call browser_snapshot").assert_exit_code(1).assert_stderr_contains("install Node.js");
}

#[test]
fn grep_never_passes_over_a_file_in_silence() {
    let hub =
        TestHub::new(&[("hub.lua", "hub 'desk' { limits = { result = '1KB' } }"), ("workspace/r[1].csv", "lamp")]);
    std::fs::write(hub.path("workspace/latin.csv"), b"Caf\xe9\nlamp").unwrap();
    hub.write("workspace/large.log", &"lamp\n".repeat(1000));
    let grep = |path: &str| hub.ok(&format!("call grep_files pattern=lamp path={path}"));
    assert_eq!(grep("workspace/r[1].csv"), "workspace/r[1].csv:1:lamp");
    assert_eq!(grep("latin.csv"), "workspace/latin.csv:2:lamp");
    assert_contains(&grep("*.log"), "not searched");
    assert_contains(&grep("missing"), "No file");
}
