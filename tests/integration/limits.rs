//! What keeps one caller or one script from stalling the others. `benches/` has the timings.

use crate::support::*;

#[test]
fn a_token_past_its_rate_is_refused_and_no_other_is() {
    let hub = TestHub::new(&[("hub.lua", "hub 'desk' { limits = { rate = 3 } }")]);
    let (server, [ana, ben]) =
        (Server::start(&hub, ""), ["ana", "ben"].map(|name| hub.ok(&format!("token create {name}"))));
    let refused = (0..10_000).map(|_| server.get("/api/runs/none", &ana)).find(|answer| answer.status == 429).unwrap();
    assert_contains(&refused.body, "limits.rate");
    assert_eq!(refused.headers["retry-after"], "1");
    assert_eq!(server.get("/api/tools", &ben).status, 200);
    eventually("ana is served again", || server.get("/api/tools", &ana).status == 200);
}

#[test]
fn a_quick_call_is_answered_while_runaways_run() {
    let runaways = ["(function() while true do end end)()", "('a'):rep(40):find(('a*'):rep(14) .. 'b')"];
    let files = [0, 1].map(|n| tool(&format!("runaway{n}"), "timeout = '10m',", runaways[n])).concat();
    let hub = TestHub::new(&[("tools/all.lua", &(files + &*tool("quick", "", "'here'")))]);
    let mut client = McpClient::new(&hub, "");
    let ids: Vec<_> =
        (0..10).map(|n| client.send("tools/call", json!({ "name": format!("runaway{}", n % 2) }))).collect();
    assert_eq!(client.text("quick"), "here");
    ids.iter().for_each(|id| client.notify("notifications/cancelled", json!({ "requestId": id })));
    eventually("they have all stopped", || column(&hub.json("audit --outcome cancelled"), "tool").len() == ids.len());
}

#[test]
fn calls_that_wait_are_all_under_way_at_once() {
    const CALLS: usize = 200;
    let meet = format!(
        "tool 'meet' {{ description = 'd', run = function(_, ctx)
           ctx.store.add 'here' while ctx.store.get 'here' < {CALLS} do ctx.sleep '200ms' end return 'met' end }}"
    );
    let hub = TestHub::new(&[("tools/meet.lua", &meet)]);
    let mut client = McpClient::new(&hub, "");
    let ids: Vec<_> = (0..CALLS).map(|_| client.send("tools/call", json!({ "name": "meet" }))).collect();
    ids.into_iter().for_each(|id| assert_eq!(McpClient::text_of(&client.answer(id)), "met"));
}

#[test]
fn a_tool_among_many_behaves_as_its_whole_file_says() {
    let plain = |name: &str| tool(name, "", &format!("'{name}'"));
    let lua = [
        "local seen = 0\nlocal function note() seen = seen + 1 return 'd' end\n".into(),
        plain("a"),
        "tool 'counts' { description = note(), run = function() return seen end }\n".into(),
        plain("b"),
        "tool 'sets' { description = (function() SET = 'yes' return 'd' end)(), run = function() end }\n".into(),
        "tool 'also' { description = note(), run = function() return SET end }\n".into(),
        "for _, n in ipairs { 'x', 'y' } do\ntool(n) { description = 'd', run = function() return n end }\nend\n"
            .into(),
        tool("fails", "", "error 'here'"),
    ];
    let rhai = (1..6).map(|n| format!("tool(\"r{n}\", #{{ description: \"d\", run: || base + {n} }});\n"));
    let rhai = format!("const base = 10;\n{}", rhai.collect::<String>()).replace("base", "START");
    let hub = TestHub::new(&[("tools/many.lua", &lua.concat()), ("tools/many.rhai", &rhai)]);
    let mut client = McpClient::new(&hub, "");
    assert_eq!(
        ["b", "counts", "also", "y", "r1", "r5"].map(|name| client.text(name)),
        ["b", "2", "yes", "y", "11", "15"]
    );
    assert_contains(&client.text("fails"), "tools/many.lua:11");
}
