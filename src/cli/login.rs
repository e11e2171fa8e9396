//! `hubrun login`.

use super::{Exit, Invocation};
use crate::clock;
use crate::domain::Caller;
use crate::error::Result;
use crate::store::Store;
use crate::value::{HumanDuration, json};

pub const DEFAULT_LINK_LIFETIME: HumanDuration = HumanDuration(std::time::Duration::from_secs(900));

#[derive(clap::Args)]
pub struct Args {
    /// Who signs in; they have the permissions granted to this name
    name: String,
    /// How long the link lasts
    #[arg(long, value_name = "DURATION", default_value_t = DEFAULT_LINK_LIFETIME)]
    expires: HumanDuration,
    /// Sign the person out everywhere instead, and revoke their links
    #[arg(long)]
    revoke: bool,
}

/// Returns a single-use URL that signs `name` in to the console.
pub fn create_link(store: &Store, name: &str, lifetime: HumanDuration) -> Result<String> {
    let console_url = store.console_url();
    let token = store.create_link(&Caller::local(), name, None, lifetime.0)?;
    Ok(format!("{console_url}/login/{token}"))
}

pub fn run(cli: &Invocation, Args { name, expires, revoke }: Args) -> Result<Exit> {
    let store = cli.open_store()?;
    if revoke {
        store.end_web_sessions_of(&Caller::local(), &name)?;
        cli.print_result(&json!({ "name": name }), || format!("{name} is signed out of the console"));
    } else {
        let url = create_link(&store, &name, expires)?;
        let expires_at = clock::format(clock::from_now(expires.0));
        cli.print_result(&json!({ "name": name, "url": url, "expires": expires_at }), || url);
    }
    Ok(Exit::Done)
}
