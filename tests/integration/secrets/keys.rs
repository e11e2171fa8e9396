//! The key that encrypts stored secrets, and what happens when it is wrong or missing.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::{PASSWORD, SECRET, hub_with_secrets};
use crate::support::*;

const OTHER_KEY: &str = "another key, long enough";
const WRONG_KEY_ERROR: &str = "the key is not the one that this hub's secrets were stored with";
const MISSING_KEY_ERROR: &str = "the key that this hub's secrets were stored with is missing";

fn run_with_env(hub: &TestHub, command: &str, name: &str, value: &str) -> CommandOutput {
    CommandOutput::of(hub.command(command).env(name, value))
}

fn key_files(hub: &TestHub) -> Vec<PathBuf> {
    files_under(hub.outside.path()).into_iter().filter(|file| file.ends_with("hubrun/key")).collect()
}

#[test]
fn a_run_is_not_lost_when_it_is_resumed_with_a_wrong_or_missing_key() {
    let _sqlite = sqlite_only();
    let hub = hub_with_secrets().with_env("HUBRUN_KEY", "the right key, long enough");
    let run = hub.json(&format!("flow carries password={PASSWORD}"));
    let id = text(&run["id"]);

    let approve = format!("approve {} --as ben", text(&run["approval"]));
    run_with_env(&hub, &approve, "HUBRUN_KEY", OTHER_KEY).assert_exit_code(1).assert_stderr_contains(WRONG_KEY_ERROR);

    let resume = format!("runs resume {id}");
    let without_key = CommandOutput::of(hub.command(&resume).env_remove("HUBRUN_KEY"));
    without_key.assert_exit_code(1).assert_stderr_contains(MISSING_KEY_ERROR);

    // With the right key, the run continues to its second approval.
    hub.run(&resume).assert_exit_code(4);
    hub.approve_all();
    assert_eq!(hub.json(&format!("runs show {id}"))["value"][0], SECRET.len() + PASSWORD.len());
}

#[test]
fn the_first_stored_secret_creates_a_private_key_file_outside_the_hub() {
    let _sqlite = sqlite_only();
    let hub = hub_with_secrets();
    assert_eq!(key_files(&hub), Vec::<PathBuf>::new());
    hub.ok("call leaky");
    let files = key_files(&hub);
    assert_eq!(files.len(), 1, "{files:?}");
    assert!(!files[0].starts_with(&hub.root), "{files:?}");
    assert_eq!(files[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

const FIRST_SECRET: &str = "first-secret";

/// Replacing, adding and deleting a stored secret.
const WRITES: [&str; 3] = ["call set k=a v=second", "call set k=b v=second", "call set k=a"];

/// [`FIRST_SECRET`] is stored under `a`, and `length` returns the length of what is stored there.
fn hub_with_a_stored_secret() -> TestHub {
    let params = "params = { k = t.string(), v = t.string():secret():optional() },";
    let tools = [tool("set", params, "ctx.store.set(args.k, args.v)"), tool("length", "", "#ctx.store.get 'a'")];
    let hub = TestHub::new(&[("tools/a.lua", &tools.concat())]);
    hub.ok(&format!("call set k=a v={FIRST_SECRET}"));
    hub
}

#[test]
fn a_wrong_key_cannot_change_stored_secrets() {
    let hub = hub_with_a_stored_secret();
    for write in WRITES {
        run_with_env(&hub, write, "HUBRUN_KEY", OTHER_KEY)
            .assert_exit_code(1)
            .assert_stderr_contains(WRONG_KEY_ERROR)
            .assert_stderr_contains("nothing was changed");
    }
    assert_eq!(hub.json("call length")["value"], FIRST_SECRET.len());
}

#[test]
fn a_missing_key_file_is_not_replaced_and_cannot_change_stored_secrets() {
    let _sqlite = sqlite_only();
    let hub = hub_with_a_stored_secret();
    let other_config = hub.outside.path().join("elsewhere");
    for write in WRITES {
        run_with_env(&hub, write, "XDG_CONFIG_HOME", other_config.to_str().unwrap())
            .assert_exit_code(1)
            .assert_stderr_contains(MISSING_KEY_ERROR)
            .assert_stderr_contains("nothing was changed");
    }
    assert_eq!(hub.json("call length")["value"], FIRST_SECRET.len());
    assert!(!other_config.exists());
}

#[test]
fn clearing_the_key_check_lets_a_new_key_replace_a_lost_one() {
    let _sqlite = sqlite_only();
    let hub = hub_with_a_stored_secret().with_env("HUBRUN_KEY", OTHER_KEY);
    hub.run("call set k=a v=second").assert_exit_code(1).assert_stderr_contains(WRONG_KEY_ERROR);
    hub.execute("INSERT OR REPLACE INTO key_check VALUES (1, NULL)");
    hub.ok("call set k=a v=second");
    assert_eq!(hub.json("call length")["value"], "second".len());
}

/// `pay pin=1234` has been approved. The pin is a secret.
fn hub_with_an_approved_pin(key: &str) -> TestHub {
    let pay = tool("pay", "params = { pin = t.string():secret() }, approval = { by = 'p' },", "'paid'");
    let hub = TestHub::new(&[("tools/a.lua", &pay)]).with_env("HUBRUN_KEY", key);
    hub.ok("grant ben p");
    hub.run("call pay pin=1234").assert_exit_code(4);
    hub.approve_all();
    hub
}

#[test]
fn an_approval_covers_only_the_same_secret_argument() {
    let hub = hub_with_an_approved_pin("the first key of all");
    hub.run("call pay pin=9999").assert_exit_code(4);
    assert_eq!(hub.ok("call pay pin=1234"), "paid");
}

/// Otherwise anyone who has the database could find a short secret by trying every value.
#[test]
fn the_fingerprint_of_a_secret_argument_depends_on_the_key() {
    let fingerprint_with = |key| -> String {
        let hub = hub_with_an_approved_pin(key);
        hub.select("SELECT fingerprint FROM approvals")
    };
    let first = fingerprint_with("the first key of all");
    assert_eq!(fingerprint_with("the first key of all"), first);
    assert_ne!(fingerprint_with("a second key, too"), first);
}
