//! Holds `diff` to the gate: if an edit lets some caller do what it could not, `diff` says that access widens.
//!
//! A hub is a choice for each of its parts, and each case changes one choice. What callers can do is found by calling.

use std::collections::BTreeSet;

use hubrun::{Caller, Hub};

use super::{changes, commit, committed};
use crate::support::*;

const CASES: usize = 60;
/// Each part's file, and the texts that it may have. An empty text is no file.
const PARTS: [(&str, &[&str]); 11] = [
    ("hub.lua", &["hub 'h'", "hub 'h' { restricted_surfaces = { 'web' } }", "hub 'h' { agent = 'a' }"]),
    (
        "tools/pay.lua",
        &[
            "PAY({})",
            "PAY { restricted = 'p' }",
            "PAY { approval = { by = 'q' } }",
            "PAY { max = 9 }",
            "PAY { approval = OVER(1) }",
            "PAY { approval = OVER(5) }",
        ],
    ),
    (
        "tools/guard.lua",
        &[
            "",
            "override 'pay' { restricted = 'q' }",
            "override 'pay' { params = { n = t.integer():max(1) } }",
            "override 'via' { uses = { web = false } }",
        ],
    ),
    ("tools/via.lua", &["VIA { 'card' }", "VIA { 'p*' }", "VIA { 'pay', 'own' }"]),
    ("restricted/p.lua", &["", "override 'pay' {}", "override 'via' {}"]),
    (
        "agents/a.lua",
        &[
            "agent 'a' {}",
            "agent 'a' { tools = { 'via' } }",
            "agent 'a' { tools = { '*' } }",
            "agent 'a' { tools = { 'pay' }, flows = { 'f' }, restricted = 'p' }",
        ],
    ),
    ("agents/a/own.lua", &["", "PAY { max = 9 }", "PAY { name = 'own' }", "override 'pay' { approval = true }"]),
    ("teams/t.lua", &["team 't' { members = { 'a' } }", "team 't' { members = { 'a' }, restricted = 'q' }"]),
    ("teams/t/own.lua", &["", "PAY({})", "PAY { name = 'own' }", "override 'pay' { restricted = 'p' }"]),
    (
        "flows/f.lua",
        &[
            "FLOW({})",
            "FLOW { restricted = 'q' }",
            "FLOW { callable = false, schedule = '@yearly' }",
            "FLOW { uses = { tools = { 'pay' } } }",
        ],
    ),
    ("flows/f/own.lua", &["", "PAY { max = 9 }", "override 'pay' { restricted = 'p' }"]),
];
const PRELUDE: &str = r#"
local N = { n = t.integer() }
local function OVER(limit) return { when = function(args) return args.n > limit end } end
local function PAY(it)
  tool(it.name or "pay") { description = "d", params = { n = t.integer():max(it.max or 5) }, restricted = it.restricted,
    approval = it.approval, run = function() end }
end
local function VIA(tools)
  tool "via" { description = "d", params = N, uses = { tools = tools }, run = function(args, ctx) ctx.tools.pay(args) end }
end
local function FLOW(it)
  it.description, it.params = "d", { n = t.integer():optional() }
  it.run = function(args, job) job.step("s", function(ctx) ctx.tools.pay(args) end) end
  flow "f" (it)
end
"#;

fn write_part(hub: &TestHub, part: usize, choice: usize) {
    match (PARTS[part].0, PARTS[part].1[choice]) {
        (path, "") => _ = std::fs::remove_file(hub.path(path)),
        (path, text) => hub.write(path, &format!("{PRELUDE}{text}")),
    }
}

/// Returns each call that succeeds.
async fn successful_calls(hub: &TestHub) -> BTreeSet<String> {
    let opened = Hub::open(&hub.root).await.unwrap();
    let mut successes = BTreeSet::new();
    for (name, surface) in [("none", "mcp"), ("p", "mcp"), ("q", "mcp"), ("pq", "mcp"), ("pq", "web")] {
        let plain = Caller::new(name, surface);
        let agent = plain.clone().as_agent("a");
        for (index, caller) in [plain.clone().in_team("t"), agent.clone().in_team("t"), plain, agent].iter().enumerate()
        {
            for (tool, n) in
                [("pay", 1), ("pay", 3), ("pay", 7), ("own", 1), ("via", 1), ("via", 7), ("flow__f", 7), ("flow__f", 1)]
            {
                if opened.call(caller, tool, json!({ "n": n })).await.is_ok() {
                    successes.insert(format!("{name} on {surface} in scopes {index}: {tool} {n}"));
                }
            }
        }
    }
    opened.close().await;
    successes
}

#[tokio::test(flavor = "multi_thread")]
async fn whenever_the_gate_allows_more_access_is_said_to_widen() {
    let _sqlite = sqlite_only();
    let cases = CASES * std::env::var("HUBRUN_FUZZ").map_or(1, |factor| factor.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(24);
    let hub = TestHub::new(&[]);
    let mut choices = [0; PARTS.len()];
    (0..PARTS.len()).for_each(|part| write_part(&hub, part, 0));
    for grant in ["p p", "q q", "pq p", "pq q"] {
        hub.ok(&format!("grant {grant}"));
    }
    let hub = committed(hub);

    let mut before = successful_calls(&hub).await;
    let (mut gains, mut narrowings) = (0, 0);
    for _ in 0..cases {
        let part = random.usize(..PARTS.len());
        let count = PARTS[part].1.len();
        choices[part] = (choices[part] + random.usize(1..count)) % count;
        write_part(&hub, part, choices[part]);
        let (after, report) = (successful_calls(&hub).await, changes(&hub));
        let widens = report.starts_with('+');
        let gained: Vec<_> = after.difference(&before).collect();
        assert!(widens || gained.is_empty(), "{choices:?}, after part {part}, allows {gained:?}\n{report}");
        gains += usize::from(!gained.is_empty());
        narrowings += usize::from(!widens && after != before);
        before = after;
        commit(&hub);
    }
    // Otherwise the edits show nothing, or every edit counts as widening.
    assert!(gains > cases / 8 && narrowings > cases / 20, "{gains} gains, {narrowings} narrowings");
}
