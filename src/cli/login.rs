//! `hubrun login`.

use super::{Exit, Invocation};
use crate::domain::Caller;
use crate::error::Result;
use crate::store::Store;
use crate::value::{HumanDuration, json};

pub const LINK_LASTS: HumanDuration = HumanDuration(std::time::Duration::from_secs(900));

#[derive(clap::Args)]
pub struct Args {
    /// Who signs in; they hold what this name is granted
    name: String,
    /// How long the link lasts
    #[arg(long, value_name = "DURATION", default_value_t = LINK_LASTS)]
    expires: HumanDuration,
    /// Sign them out everywhere instead, and void their links
    #[arg(long)]
    revoke: bool,
}

pub fn link(store: &Store, name: &str, lasts: HumanDuration) -> Result<String> {
    Ok(format!("{}/login/{}", store.console_url(), store.create_link(&Caller::local(), name, None, lasts.0)?))
}

pub fn run(cli: &Invocation, Args { name, expires, revoke }: Args) -> Result<Exit> {
    let store = cli.open_store()?;
    if revoke {
        store.end_web_sessions_of(&Caller::local(), &name)?;
        cli.print_result(&json!({ "name": name }), || format!("{name} is signed out of the console"));
    } else {
        let url = link(&store, &name, expires)?;
        cli.print_result(
            &json!({ "name": name, "url": url, "expires": crate::clock::format(crate::clock::from_now(expires.0)) }),
            || url,
        );
    }
    Ok(Exit::Done)
}
