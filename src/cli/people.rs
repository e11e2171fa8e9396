//! `hubrun grant`, `revoke` and `people`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, terminal};
use crate::access::ADMIN;
use crate::error::{Error, Result};
use crate::store::OAuthGrant;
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
    for warning in hub.store().name_case_warnings()?.iter().filter(|warning| warning.contains(&name)) {
        terminal::print_warning(warning);
    }
    let json = json!({ "name": name, "permission": permission, "changed": changed });
    let verb = if changed { "now has" } else { "already has" };
    cli.print_result(&json, || format!("{name} {verb} `{permission}`"));
    Ok(Exit::Done)
}

pub async fn revoke(cli: &Invocation, Args { name, permission, who }: Args) -> Result<Exit> {
    let store = cli.open_store_with_groups().await?;
    let changed = store.revoke(&who.cli_caller(), &name, &permission)?;
    if store.group_permissions(&name)?.contains(&permission) {
        return Err(Error::failed(format!("{name} still has `{permission}`, from a group"))
            .hint("take them out of the group at the provider, or change `groups` in the hub's `auth`"));
    }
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

pub async fn list(cli: &Invocation) -> Result<Exit> {
    let store = cli.open_store_with_groups().await?;
    let mut columns = vec!["name", "permissions", "tokens"];
    let mut rows = Vec::new();
    for (name, person) in store.people()? {
        let token_ids: Vec<_> = person.tokens.iter().map(|token| &token.id).collect();
        let mut row = json!({ "name": name, "permissions": person.permissions, "tokens": token_ids });
        let clients: Vec<_> = person.clients.iter().map(OAuthGrant::label).collect();
        let additions = [
            ("groups", person.groups),
            ("group_permissions", Vec::from_iter(person.group_permissions)),
            ("clients", clients),
        ];
        let lists = additions
            .into_iter()
            .filter(|(_, values)| !values.is_empty())
            .map(|(column, values)| (column, json!(values)));
        for (column, value) in lists.chain(person.email.map(|email| ("email", email.into()))) {
            row[column] = value;
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        rows.push(row);
    }
    let empty_message = "Nobody has a permission. Grant one with `hubrun grant NAME PERMISSION`.";
    cli.print_table(rows, &columns, empty_message);
    store.name_case_warnings()?.iter().for_each(|warning| terminal::print_warning(warning));
    Ok(Exit::Done)
}
