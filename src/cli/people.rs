//! `hubrun grant`, `revoke` and `people`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, terminal};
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
    let snapshot = hub.snapshot();
    let changed = hub.store().grant(&who.cli_caller(), &name, &permission)?;
    let mut known = snapshot.catalog().permissions();
    known.insert(ADMIN.into());
    // `ctx.can` and `job.approve` name permissions only at run time, so the files' text is searched too.
    let is_used = known.contains(permission.as_str())
        || snapshot.files.iter().any(|file| file.contains_string_literal(&permission));
    if !is_used {
        let warning = Error::invalid(format!("nothing in the hub uses the permission `{permission}`"))
            .suggest(&permission, &known)
            .hint(format!(
                "the permissions of this hub and its built-in tools are `{}`",
                Vec::from_iter(known).join("`, `")
            ))
            .hint(format!("the name comes first; to undo this, run `hubrun revoke {name} {permission}`"));
        terminal::print_warning(&warning);
    }
    let json = json!({ "name": name, "permission": permission, "changed": changed });
    let verb = if changed { "now has" } else { "already has" };
    cli.print_result(&json, || format!("{name} {verb} `{permission}`"));
    Ok(Exit::Done)
}

pub fn revoke(cli: &Invocation, Args { name, permission, who }: Args) -> Result<Exit> {
    let store = cli.open_store()?;
    let changed = store.revoke(&who.cli_caller(), &name, &permission)?;
    if !changed {
        let grants = store.grants()?;
        let warning = Error::invalid(format!("{name} did not have `{permission}`, so nothing was revoked"))
            .suggest(&name, grants.keys())
            .suggest(&permission, grants.get(&name).into_iter().flatten());
        terminal::print_warning(&warning);
    }
    let json = json!({ "name": name, "permission": permission, "changed": changed });
    cli.print_result(&json, || format!("{name} does not have `{permission}`"));
    Ok(Exit::Done)
}

pub fn list(cli: &Invocation) -> Result<Exit> {
    let store = cli.open_store()?;
    let mut grants = store.grants()?;
    let tokens = store.tokens()?;
    // A principal that has a token but no permissions is listed too.
    for token in &tokens {
        grants.entry(token.name.clone()).or_default();
    }
    let mut rows = Vec::new();
    for (name, permissions) in grants {
        let token_ids: Vec<_> = tokens.iter().filter(|token| token.name == name).map(|token| &token.id).collect();
        rows.push(json!({ "name": name, "permissions": permissions, "tokens": token_ids }));
    }
    let empty_message = "Nobody has a permission. Grant one with `hubrun grant NAME PERMISSION`.";
    cli.print_table(rows, &["name", "permissions", "tokens"], empty_message);
    Ok(Exit::Done)
}
