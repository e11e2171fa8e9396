//! `hubrun grant`, `revoke` and `people`.

use super::caller_args::CallerArgs;
use super::terminal::{self, Severity};
use super::{Exit, Invocation};
use crate::access::ADMIN;
use crate::error::{Error, Result};
use crate::value::json;

#[derive(clap::Args)]
pub struct Args {
    /// A caller's name, such as ana, local or workflow:nightly
    #[arg(id = "person", value_name = "NAME")]
    name: String,
    /// A permission, such as finance or admin
    permission: String,
    #[command(flatten)]
    who: CallerArgs,
}

pub async fn grant(cli: &Invocation, Args { name, permission, who }: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let (snapshot, changed) = (hub.snapshot(), hub.store().grant(&who.cli_caller(), &name, &permission)?);
    let mut known = snapshot.catalog().permissions();
    known.insert(ADMIN.into());
    // `ctx.can` and `job.approve` name permissions only as they run.
    if !known.contains(permission.as_str()) && !snapshot.files.iter().any(|unit| unit.mentions(&permission)) {
        let unused = Error::invalid(format!("nothing in the hub uses the permission `{permission}`"))
            .suggest(&permission, &known);
        terminal::print_diagnostic(
            Severity::Warning,
            &unused.hint(format!("the hub uses `{}`", Vec::from_iter(known).join("`, `"))),
        );
    }
    let report = json!({ "name": name, "permission": permission, "changed": changed });
    cli.print_result(&report, || {
        format!("{name} {} `{permission}`", if changed { "now holds" } else { "already holds" })
    });
    Ok(Exit::Done)
}

pub fn revoke(cli: &Invocation, Args { name, permission, who }: Args) -> Result<Exit> {
    let store = cli.open_store()?;
    let changed = store.revoke(&who.cli_caller(), &name, &permission)?;
    if !changed {
        let grants = store.grants()?;
        let nothing = Error::invalid(format!("{name} did not hold `{permission}`, so nothing was taken away"));
        terminal::print_diagnostic(
            Severity::Warning,
            &nothing.suggest(&name, grants.keys()).suggest(&permission, grants.get(&name).into_iter().flatten()),
        );
    }
    cli.print_result(&json!({ "name": name, "permission": permission, "changed": changed }), || {
        format!("{name} does not hold `{permission}`")
    });
    Ok(Exit::Done)
}

pub fn list(cli: &Invocation) -> Result<Exit> {
    let store = cli.open_store()?;
    let (mut people, tokens) = (store.grants()?, store.tokens()?);
    tokens.iter().for_each(|token| _ = people.entry(token.name.clone()).or_default());
    let rows = people.into_iter().map(|(name, permissions)| {
        let own: Vec<_> = tokens.iter().filter(|token| token.name == name).map(|token| &token.id).collect();
        json!({ "name": name, "permissions": permissions, "tokens": own })
    });
    cli.print_table(
        rows.collect(),
        &["name", "permissions", "tokens"],
        "Nobody holds anything. `hubrun grant NAME PERMISSION` changes that.",
    );
    Ok(Exit::Done)
}
