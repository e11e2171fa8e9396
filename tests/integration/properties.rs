//! Properties that every hub must have, checked on randomly generated hubs.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::support::*;

const TOOL_NAMES: [&str; 4] = ["a1", "a2", "b1", "bash"];
const FOLDERS: [&str; 5] = ["tools", "restricted/p", "agents/x", "teams/t", "flows/f"];
const CALLER_FLAGS: [&str; 5] = ["", "--agent x", "--team t", "--agent x --team t", "--agent x --team t --flow f"];

/// A tool or override in a random hub, with its guards.
struct Definition {
    name: &'static str,
    folder: &'static str,
    permissions: Vec<&'static str>,
    needs_approval: bool,
}

impl Definition {
    fn is_in_scope(&self, caller_flags: &str) -> bool {
        match self.folder {
            "agents/x" => caller_flags.contains("--agent x"),
            "teams/t" => caller_flags.contains("--team t"),
            "flows/f" => caller_flags.contains("--flow f"),
            _ => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Ran,
    Held,
    Refused,
}

impl Outcome {
    fn of(reply: &str) -> Self {
        if reply == "ran" {
            Self::Ran
        } else if reply.contains("waits for approval") {
            Self::Held
        } else {
            Self::Refused
        }
    }
}

/// A hub with the agent, team and flow that `FOLDERS` name. The agent's allowlist is random.
fn hub_with_scopes(random: &mut Rng) -> TestHub {
    let allowlist = random.choice(["", "'*'", "'a*'", "'b1', 'bash'", "'a2', 'b*'"]).unwrap();
    let scopes = format!(
        r"agent 'x' {{ tools = {{ {allowlist} }} }}
          team 't' {{}}
          flow 'f' {{ description = 'd', run = function() end }}"
    );
    TestHub::new(&[("tools/scopes.lua", &scopes)])
}

fn write_random_definition(hub: &TestHub, random: &mut Rng, file_number: usize) -> Definition {
    let name = random.choice(TOOL_NAMES).unwrap();
    let folder = random.choice(FOLDERS).unwrap();
    let restricted = random.choice(["'q'", "false", "{}", "nil", "nil"]).unwrap();
    let approval = random.choice(["true", "false", "nil", "nil", "nil"]).unwrap();
    // A variable that is not set turns the definition off.
    let uses = if random.u8(0..15) == 0 { "uses = { http = { '${UNSET}' } }," } else { "" };
    let fields = format!("restricted = {restricted}, approval = {approval}, {uses}");
    let script = match random.u8(0..5) {
        0 => override_tool(name, &fields, "base()"),
        1 => override_tool(name, &fields, "'ran'"),
        2 => format!("override '{name}' {{ {fields} }}"),
        _ => tool(name, &fields, "'ran'"),
    };
    hub.write(&format!("{folder}/{file_number}.lua"), &script);

    let mut permissions = Vec::new();
    if folder == "restricted/p" {
        permissions.push("p");
    }
    if restricted == "'q'" {
        permissions.push("q");
    }
    Definition { name, folder, permissions, needs_approval: approval == "true" }
}

fn grant_random_permissions(hub: &TestHub, random: &mut Rng) -> Vec<&'static str> {
    let mut granted = Vec::new();
    for permission in ["p", "q"] {
        if random.u8(0..3) > 0 {
            hub.ok(&format!("grant local {permission}"));
            granted.push(permission);
        }
    }
    granted
}

#[track_caller]
fn assert_guards_were_enforced(definition: &Definition, granted: &[&str], outcome: Outcome, case: &str) {
    if definition.permissions.iter().any(|permission| !granted.contains(permission)) {
        assert_eq!(outcome, Outcome::Refused, "{case}: the caller does not have a required permission");
    }
    if definition.needs_approval {
        assert_ne!(outcome, Outcome::Ran, "{case}: the call was not approved");
    }
}

/// The two properties share a test because each needs the same 100 MCP servers.
#[test]
fn exactly_the_listed_tools_can_be_called_and_no_override_loosens_a_guard() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let hub = hub_with_scopes(&mut random);
        let definitions: Vec<_> = (0..10).map(|number| write_random_definition(&hub, &mut random, number)).collect();
        let granted = grant_random_permissions(&hub, &mut random);

        for flags in CALLER_FLAGS {
            let mut client = McpClient::new(&hub, flags);
            let listed = client.names();
            for name in TOOL_NAMES {
                let reply = client.text(name);
                let outcome = Outcome::of(&reply);
                let case = format!("seed {seed}: `{name} {flags}` replied {reply:?}");

                let is_listed = listed.iter().any(|tool| tool == name);
                assert_eq!(is_listed, outcome != Outcome::Refused, "{case}, and these are listed: {listed:?}");
                for definition in &definitions {
                    if definition.name == name && definition.is_in_scope(flags) {
                        assert_guards_were_enforced(definition, &granted, outcome, &case);
                    }
                }
                outcomes.insert(outcome);
            }
        }
    }
    let every_outcome = BTreeSet::from([Outcome::Ran, Outcome::Held, Outcome::Refused]);
    assert_eq!(outcomes, every_outcome, "the random hubs must cover every outcome");
}
