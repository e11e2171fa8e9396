//! Who can see and change what in the console, and how its pages escape text.

use super::{PAGES, message_in};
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

fn all_pages(run_path: &str) -> Vec<&str> {
    let mut pages = PAGES.to_vec();
    pages.extend(["/tools/refund", run_path]);
    pages
}

#[test]
fn every_page_escapes_markup() {
    let console = Console::start();
    let run_path = console.start_run();
    console.server.sign_in(&console.hub, "<i>ana");
    let boss = console.server.sign_in(&console.hub, "boss");
    for page in all_pages(&run_path) {
        let response = boss.get(page);
        assert_eq!(response.status, 200, "{page}");
        assert!(!response.body.contains("<i>"), "{page}: {}", response.body);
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
    for page in all_pages(&run_path) {
        let body = eve.get(page).body;
        assert!(!body.contains("ana"), "{page}: {body}");
    }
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
    to allow it, run `hubrun grant boss finance`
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
    to allow it, run `hubrun grant ben admin`
    ");
}
