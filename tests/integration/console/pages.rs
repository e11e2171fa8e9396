//! Who can see and change what in the console, and how its pages escape text.

use std::collections::BTreeMap;

use regex::Regex;

use super::{message_in, unescape};
use crate::support::*;

const SCRIPTS: &str = r#"
tool 'refund' { description = '<i>d', params = { why = t.string '<i>w' }, approval = { by = 'finance' }, run = function() end }

flow 'wait' { description = 'd', run = function(_, job)
  job.step('<i>s', function() return '<i>v' end)
  job.approve('<i>a')
end }"#;

/// A served hub in which `<i>ana` has a held call. Every name and text has markup in it.
/// She and `ben` have `finance`, `boss` has `admin`, and `eve` has no permissions.
struct Console {
    server: Server,
    hub: TestHub,
    approval_path: String,
}

impl Console {
    fn start() -> Self {
        let hub = TestHub::new(&[
            ("hub.lua", "hub '<i>h' { description = '<i>' }"),
            ("tools/a.lua", SCRIPTS),
            ("restricted/vault.lua", &tool("vault", "", "1")),
        ]);
        hub.ok("grant <i>ana finance");
        hub.ok("grant ben finance");
        hub.ok("grant boss admin");
        hub.ok("token create <i>t --surface <i>");
        let held = hub.json("call refund why=<i>broken --as <i>ana");
        Self { server: Server::start(&hub, ""), hub, approval_path: format!("/approvals/{}", text(&held["approval"])) }
    }

    /// Starts a run as `<i>ana`, which waits, and returns the path of its page.
    fn start_run(&self) -> String {
        let run = self.hub.json("flow wait --as <i>ana");
        format!("/runs/{}", text(&run["id"]))
    }

    /// Submits a form as `name`, and returns the status and the message of the resulting page.
    fn submit(&self, name: &str, path: &str, fields: &str) -> String {
        let response = self.server.sign_in(&self.hub, name).post(path, fields);
        redact(&format!("{}\n{}", response.status, message_in(&response.body)))
    }
}

/// Returns every page that links lead to from the overview, by its address.
fn crawl(session: &ConsoleSession) -> BTreeMap<String, HttpResponse> {
    let link = Regex::new(r##"<a [^>]*href="(/[^"#]*)"##).unwrap();
    let (mut pages, mut to_visit) = (BTreeMap::new(), vec!["/".to_owned()]);
    while let Some(path) = to_visit.pop() {
        // Each export is one more audit row.
        if !pages.contains_key(&path) && !path.starts_with("/audit/export") {
            let page = session.get(&path);
            to_visit.extend(link.captures_iter(&unescape(&page.body)).map(|found| found[1].to_owned()));
            pages.insert(path, page);
        }
    }
    pages
}

#[test]
fn every_link_leads_to_a_page_that_escapes_markup() {
    let console = Console::start();
    let run_path = console.start_run();
    console.submit("ben", &console.approval_path, "action=reject&note=<i>no");
    for name in ["<i>ana", "ben", "boss"] {
        let pages = crawl(&console.server.sign_in(&console.hub, name));
        assert!(pages.contains_key(&console.approval_path), "{name}");
        assert_eq!(pages.contains_key(&run_path), name != "ben", "{name}");
        assert_eq!(pages.contains_key("/source?file=tools%2Fa.lua"), name == "boss", "{name}");
        for (path, page) in pages {
            assert_eq!(page.status, 200, "{name} opens {path}");
            assert!(!page.body.contains("<i>"), "{path}: {}", page.body);
        }
    }
}

#[test]
fn an_approver_sees_the_arguments_as_text() {
    let console = Console::start();
    let ben = console.server.sign_in(&console.hub, "ben");
    assert_contains(&ben.get("/approvals").body, "&lt;i&gt;broken");
}

#[test]
fn no_page_shows_another_persons_records_to_someone_without_permissions() {
    let console = Console::start();
    let run_path = console.start_run();
    // Her sign-in is one more record.
    console.server.sign_in(&console.hub, "<i>ana");
    let eve = console.server.sign_in(&console.hub, "eve");
    let boss = console.server.sign_in(&console.hub, "boss");
    let paths: Vec<_> = crawl(&boss).into_keys().filter(|path| !path.contains("ana")).collect();
    assert!(paths.contains(&run_path));
    for path in
        paths.iter().map(String::as_str).chain(["/audit/export?format=json", "/runs?q=ben", "/approvals?q=broken"])
    {
        let body = eve.get(path).body;
        assert!(!body.contains("ana"), "{path}: {body}");
    }
    assert_eq!(eve.get("/people/%3Ci%3Eana").status, 404);
    assert_eq!(eve.get("/source?file=restricted/vault.lua").status, 403);
}

#[test]
fn the_audit_page_does_not_tell_a_denied_caller_that_a_tool_is_restricted() {
    let console = Console::start();
    let eve = console.server.sign_in(&console.hub, "eve");
    eve.post("/tools/vault", "");
    let body = eve.get("/audit").body;
    assert!(!body.contains("restricted"), "{body}");
}

#[test]
fn another_persons_run_cannot_be_cancelled() {
    let console = Console::start();
    let run_path = console.start_run();
    assert_snapshot!(console.submit("eve", &run_path, "action=cancel"), @r"
    404
    Not found
    There is no run [id]
    ");
}

#[test]
fn only_a_second_person_with_the_permission_can_approve() {
    let console = Console::start();
    let approve_as = |name| console.submit(name, &console.approval_path, "action=approve");
    assert_snapshot!(approve_as("eve"), @r"
    404
    Not found
    There is no approval [id]
    ");
    assert_snapshot!(approve_as("<i>ana"), @r"
    403
    Refused
    &lt;i&gt;ana requested this, so someone else with `finance` must decide it
    ");
    assert_snapshot!(approve_as("boss"), @r"
    403
    Refused
    Boss does not have `finance`
    ");
    assert_snapshot!(approve_as("ben"), @r"
    200
    Approved. It runs when &lt;i&gt;ana repeats the call.
    ");
}

#[test]
fn only_an_admin_can_grant_permissions() {
    let console = Console::start();
    assert_snapshot!(console.submit("ben", "/people", "action=grant&name=ben&permission=admin"), @r"
    403
    Refused
    Ben does not have `admin`
    An admin can grant `admin`
    ");
}

#[test]
fn only_a_script_of_the_hub_can_be_read() {
    let console = Console::start();
    console.hub.write(".env", "A=b");
    console.hub.write("workspace/notes.lua", "private");
    let boss = console.server.sign_in(&console.hub, "boss");
    let status = |file| boss.get(&format!("/source?file={file}")).status;
    assert_eq!(
        ["tools/a.lua", ".env", "workspace/notes.lua", "tools/../tools/a.lua"].map(status),
        [200, 404, 404, 404]
    );
}

#[test]
fn an_unknown_address_is_a_page_inside_the_layout() {
    let console = Console::start();
    let page = console.server.sign_in(&console.hub, "eve").get("/nothing");
    assert_eq!((page.status, page.body.contains("Sign out")), (404, true));
    assert_contains(&console.server.sign_in(&console.hub, "eve").get("/tools/%ff").body, "Sign out");
    assert_eq!(console.server.get("/api/nothing", "").body, "");
}

#[test]
fn only_its_requester_can_withdraw_a_request() {
    let console = Console::start();
    let withdraw_as = |name| console.submit(name, &console.approval_path, "action=withdraw");
    assert_contains(&withdraw_as("ben"), "Only &lt;i&gt;ana can withdraw this");
    assert_contains(&withdraw_as("<i>ana"), "The request is withdrawn.");
    assert_contains(&console.submit("ben", &console.approval_path, "action=approve"), "withdr");
    assert_eq!(console.hub.json("approvals"), json!([]));
}

#[test]
fn only_its_requester_can_run_an_approved_call_and_only_once() {
    let console = Console::start();
    let run_as = |name| console.server.sign_in(&console.hub, name).post(&console.approval_path, "action=run");
    assert_ne!(run_as("<i>ana").status, 200);
    console.submit("ben", &console.approval_path, "action=approve");
    assert_eq!([run_as("ben").status, run_as("boss").status], [403, 403]);
    assert_contains(&run_as("<i>ana").body, r#"data-is="ok""#);
    assert_ne!(run_as("<i>ana").status, 200);
    assert_eq!(column(&console.hub.json("audit --tool refund --outcome ok"), "caller"), ["<i>ana"]);
}
