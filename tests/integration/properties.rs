//! What must hold of any hub, tried on random ones.

use std::collections::BTreeSet;

use crate::support::*;

const NAMES: [&str; 4] = ["a1", "a2", "b1", "bash"];
const FOLDERS: [&str; 5] = ["tools", "restricted/p", "agents/x", "teams/t", "flows/f"];
const CALLERS: [&str; 5] = ["", "--agent x", "--team t", "--agent x --team t", "--agent x --team t --flow f"];

struct Declared {
    name: &'static str,
    folder: &'static str,
    needs: Vec<&'static str>,
    needs_approval: bool,
}

fn random_hub(random: &mut fastrand::Rng) -> (TestHub, Vec<Declared>) {
    let list = random.choice(["", "'*'", "'a*'", "'b1', 'bash'", "'a2', 'b*'"]).unwrap();
    let owners = format!(
        "agent 'x' {{ tools = {{ {list} }} }} team 't' {{}} flow 'f' {{ description = 'd', run = function() end }}"
    );
    let hub = TestHub::new(&[("tools/owners.lua", &owners)]);
    let declare = |number| {
        let (name, folder) = (random.choice(NAMES).unwrap(), random.choice(FOLDERS).unwrap());
        let (restricted, approval) = (
            random.choice(["'q'", "false", "{}", "nil", "nil"]).unwrap(),
            random.choice(["true", "false", "nil", "nil", "nil"]).unwrap(),
        );
        let disabled = if random.u8(0..15) == 0 { "uses = { http = { '${UNSET}' } }," } else { "" };
        let fields = format!("restricted = {restricted}, approval = {approval}, {disabled}");
        let text = match random.u8(0..5) {
            0 => override_tool(name, &fields, "base()"),
            1 => override_tool(name, &fields, "'ran'"),
            2 => format!("override '{name}' {{ {fields} }}"),
            _ => tool(name, &fields, "'ran'"),
        };
        hub.write(&format!("{folder}/{number}.lua"), &text);
        let needs = [(folder == "restricted/p", "p"), (restricted == "'q'", "q")]
            .into_iter()
            .filter_map(|(has, name)| has.then_some(name));
        Declared { name, folder, needs: needs.collect(), needs_approval: approval == "true" }
    };
    let declared = (0..10).map(declare).collect();
    (hub, declared)
}

#[test]
fn what_is_listed_is_what_can_be_called_and_no_override_loosens_a_guard() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (hub, declared) = random_hub(&mut random);
        let held: Vec<_> = ["p", "q"].into_iter().filter(|_| random.u8(0..3) > 0).collect();
        held.iter().for_each(|permission| _ = hub.ok(&format!("grant local {permission}")));
        for flags in CALLERS {
            let mut client = McpClient::new(&hub, flags);
            let listed = client.names();
            for name in NAMES {
                let (told, case) = (client.text(name), format!("seed {seed}: {name} {flags}"));
                let (ran, waits) = (told == "ran", told.contains("waits for approval"));
                assert_eq!(listed.iter().any(|one| one == name), ran || waits, "{case}: {told}");
                let in_scope = |one: &&Declared| {
                    one.name == name && one.folder.split_once("s/").is_none_or(|(kind, _)| flags.contains(kind))
                };
                for one in declared.iter().filter(in_scope) {
                    assert!(
                        !(ran || waits) || one.needs.iter().all(|needed| held.contains(needed)),
                        "{case} shed a restriction"
                    );
                    assert!(!(ran && one.needs_approval), "{case} shed an approval");
                }
                outcomes.insert((ran, waits));
            }
        }
    }
    assert_eq!(outcomes.len(), 3, "the hubs must give calls that run, wait and are refused");
}
