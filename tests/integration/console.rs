//! The console's guards, over plain HTTP. `tests/partners/test_console.py` walks it in a browser.

use crate::support::*;

const PAGES: [&str; 8] = ["/", "/tools", "/runs", "/approvals", "/audit", "/connectors", "/people", "/chat"];

#[test]
fn a_link_signs_in_once_and_a_form_needs_its_token() {
    let hub = TestHub::new(&[]);
    let server = Server::start(&hub, "--anonymous");
    assert!(PAGES.iter().all(|page| server.get(page, "").status == 401));
    let link = |flags: &str| hub.ok(&format!("login ana {flags}")).replace(&server.url, "");
    let (good, late) = (link(""), link("--expires 1ms"));
    let press = |link: &str, origin: &str| server.send(&format!("POST {link}"), "", &[("origin", origin)], "");
    for preview in [server.get(&good, ""), server.get(&good, "")] {
        assert!(preview.body.contains("Sign in</button>") && !preview.headers.contains_key("set-cookie"));
    }
    assert_eq!(press(&good, "https://elsewhere.example").status, 403);
    assert_contains(press(&good, &server.url).headers["set-cookie"].to_str().unwrap(), "HttpOnly; SameSite=Lax");
    for (link, refusal) in [(&good, "has been used"), (&late, "has expired")] {
        assert_contains(&server.get(link, "").body, refusal);
        assert_contains(&press(link, &server.url).body, refusal);
    }
    assert_eq!(column(&hub.json("audit --tool hubrun:login"), "outcome"), ["denied", "denied", "ok"]);

    let ana = server.sign_in(&hub, "ana");
    assert_contains(ana.get("/").headers["content-security-policy"].to_str().unwrap(), "default-src 'none'");
    assert_eq!(server.send("POST /tools/current_time", "", &[("cookie", &ana.cookie)], "csrf=guess").status, 403);
    assert_eq!(server.send("GET /api/tools", "", &[("cookie", &ana.cookie)], "").status, 401);
    hub.ok("login ana --revoke");
    assert_eq!(ana.get("/").status, 401);
}

#[test]
fn records_have_readers_and_markup_stays_text() {
    let script = "tool 'refund' { description = '<i>d', params = { why = t.string '<i>w' }, approval = { by = 'finance' }, run = function() end }
                  flow 'wait' { description = 'd', run = function(_, job) job.step('<i>s', function() return '<i>v' end) job.approve('<i>a') end }";
    let hub = TestHub::new(&[
        ("hub.lua", "hub '<i>h' { description = '<i>' }"),
        ("tools/a.lua", script),
        ("restricted/vault.lua", &tool("vault", "", "1")),
    ]);
    for line in ["grant <i>ana finance", "grant ben finance", "grant boss admin", "token create <i>t --surface <i>"] {
        hub.ok(line);
    }
    let held = hub.json("call refund why=<i>broken --as <i>ana");
    let (decide, run) = (
        format!("/approvals/{}", text(&held["approval"])),
        format!("/runs/{}", text(&hub.json("flow wait --as <i>ana")["id"])),
    );
    let server = Server::start(&hub, "");
    let [ana, ben, eve, boss] = ["<i>ana", "ben", "eve", "boss"].map(|name| server.sign_in(&hub, name));
    for page in PAGES.iter().chain(&["/tools/refund", &run]) {
        let shown = boss.get(page);
        assert!(shown.status == 200 && !shown.body.contains("<i>"), "{page}: {}", shown.body);
        assert!(!eve.get(page).body.contains("ana"), "{page}");
    }
    assert_contains(&ben.get("/approvals").body, "&lt;i&gt;broken");
    eve.post("/tools/vault", "");
    assert!(!eve.get("/audit").body.contains("restricted"));
    assert_eq!(
        [eve.post(&run, "action=cancel"), eve.post(&decide, "action=approve")].map(|answer| answer.status),
        [404, 404]
    );
    assert_eq!([&ana, &boss].map(|visit| visit.post(&decide, "action=approve").status), [403, 403]);
    assert_eq!(ben.post("/people", "action=grant&name=ben&permission=admin").status, 403);
    assert_contains(&ben.post(&decide, "action=approve").body, "Approved");
}

#[test]
fn servers_are_added_for_the_hub_or_for_oneself() {
    let far = TestHub::new(&[("tools/a.lua", &tool("who", "", "ctx.caller.name"))]);
    let (remote, model) = (Server::start(&far, ""), MockModel::start());
    let add = |name: &str, owner: &str, key: &str| {
        format!("action=add&name={name}&for={owner}&url={}/mcp&api_key={key}", remote.url)
    };
    let [hubs_key, anas_key] = ["the-hub", "far-ana"].map(|name| far.ok(&format!("token create {name}")));
    let hub = model.behind(TestHub::new(&[(
        "agents/a.lua",
        "agent 'a' { tools = { 'mcp__own' }, agents = { 'b' } } agent 'b' { tools = { 'mcp__own' } }",
    )]));
    let (server, mut other_process) = (Server::start(&hub, ""), McpClient::new(&hub, "--as ana --agent a"));
    let [owner, ana] = ["local", "ana"].map(|name| server.sign_in(&hub, name));

    assert_eq!(ana.post("/connectors", &add("shared", "hub", &hubs_key)).status, 403);
    owner.post("/connectors", &add("shared", "hub", &hubs_key));
    assert_contains(&ana.post("/tools/mcp__shared__who", "").body, "the-hub");
    assert_contains(&ana.post("/connectors", &add("own", "me", &anas_key)).body, "private address");
    hub.write("hub.lua", "hub 'desk' { allow_private = true }");
    server.process.wait_for_log("reloaded hub.lua");
    assert_contains(&ana.post("/connectors", &add("shared", "me", &anas_key)).body, "is taken");
    ana.post("/connectors", &add("own", "me", &anas_key));
    other_process.until("mcp__own__who", "far-ana");
    hub.run("call mcp__own__who --as ben").assert_exit_code(3);
    let in_channel = hub.ok("token create ana --agent a --surface slack-channel");
    assert_eq!(server.post("/api/tools/mcp__own__who", &in_channel, &json!({})).status, 404);
    assert_contains(&hub.ask("--as ana --agent a", "mcp__own__who({})").stdout, "far-ana");
    assert_contains(
        &hub.ask("--as ana --agent a", r#"agent__b({"prompt":"mcp__own__who({})"})"#).stdout,
        "no delegate",
    );
    let kept: Vec<_> =
        files_under(&hub.path(".hubrun")).iter().flat_map(|file| std::fs::read(file).unwrap_or_default()).collect();
    assert!(!String::from_utf8_lossy(&kept).contains(&anas_key));

    owner.post("/connectors", "action=disable&for=hub&name=shared");
    assert_eq!(ana.post("/tools/mcp__shared__who", "").status, 404);
    owner.post("/connectors", &add("own", "hub", &hubs_key));
    assert_eq!(hub.run("call mcp__own__who --as ana").assert_stderr_contains("is left out").stdout, "the-hub\n");
}
