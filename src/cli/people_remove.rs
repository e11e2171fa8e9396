//! `hubrun people remove`.

use super::{Exit, Invocation, terminal};
use crate::catalog::Catalog;
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::store::{Removal, Run};
use crate::value::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// End a person's permissions, sessions, tokens, clients, connections and requests, and cancel their runs
    #[command(after_help = "Example: hubrun people remove ana@shop.example")]
    Remove {
        /// Their name, as `hubrun people` shows it
        name: String,
        /// Also delete their memories and conversations, and put a pseudonym on their records
        #[arg(long)]
        erase: bool,
    },
}

pub async fn run(cli: &Invocation, Command::Remove { name, erase }: Command) -> Result<Exit> {
    let store = cli.open_store()?;
    if !store.is_known_name(&name)? {
        let error = Error::invalid(format!("the hub knows nobody named {name:.200}"));
        let people = store.people()?;
        let renamed = people.iter().filter(|(_, person)| person.email.as_ref() == Some(&name));
        let hints = renamed.map(|(other, _)| format!("the person with that address is named {other}"));
        return Err(error.with_hints(hints).suggest(&name, people.keys()));
    }
    let owner = Caller::local();
    let was_known_to_provider = store.identities()?.get(&name).is_some_and(|identity| !identity.issuer.is_empty());
    let removal = store.remove_person(&owner, &name)?;
    let mut report = json!(removal);
    report["name"] = name.clone().into();
    report["runs"] =
        removal.runs.iter().map(|run| json!({ "id": run.id, "flow": run.flow, "status": run.status })).collect();
    let mut lines = describe(&name, &removal);
    if erase {
        let erasure = store.erase_person(&owner, &name)?;
        lines.push(format!(
            "deleted their memories ({}) and conversations ({})",
            erasure.memories, erasure.conversations
        ));
        lines.push(format!("their records now have the name {}", erasure.pseudonym));
        report["erased"] = json!(erasure);
    }
    cli.print_result(&report, || lines.join("\n"));

    for other in store.people()?.keys().filter(|other| other.to_lowercase() == name.to_lowercase()) {
        terminal::print_warning(&format!("{other} is a separate person, and was not removed"));
    }
    if was_known_to_provider {
        terminal::print_stderr("They can sign in again for as long as the provider and `allow` admit them.");
    }
    // The person is removed even if the hub does not load.
    if let Ok((hub, _)) = cli.open_hub_with_errors().await {
        warn_of_flows(hub.snapshot().catalog(), &name);
    }
    Ok(Exit::Done)
}

fn describe(name: &str, removal: &Removal) -> Vec<String> {
    let Removal { permissions, sessions, tokens, clients, connections, requests, runs } = removal;
    let mut lines = vec![format!(
        "removed {name}: permissions {permissions}, sessions {sessions}, tokens {tokens}, clients {clients}, \
         connections {connections}, pending requests {requests}"
    )];
    lines.extend(runs.iter().map(describe_run));
    if runs.is_empty() {
        lines.push("they had no unfinished run".into());
    }
    lines
}

fn describe_run(Run { id, flow, ended, .. }: &Run) -> String {
    if ended.is_some() {
        return format!("run {id} of {flow} is cancelled");
    }
    format!(
        "run {id} of {flow} is stopping; it undoes its steps without their permissions, so check `hubrun runs show {id}`"
    )
}

fn warn_of_flows(catalog: &Catalog, name: &str) {
    for flow in catalog.flows.values().filter(|flow| flow.run_as.as_deref() == Some(name)) {
        let warning = Error::invalid(format!("flow \"{}\" still runs as {name}, now without permissions", flow.name));
        terminal::print_warning(&warning.at(flow.source.location.clone()).hint("change its `run_as`"));
    }
}
