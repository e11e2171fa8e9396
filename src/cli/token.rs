//! `hubrun token`.

use super::{Exit, Invocation, terminal};
use crate::clock;
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::store::NewToken;
use crate::value::{HumanDuration, json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a token and print it; it cannot be shown again
    #[command(
        after_help = "Example: hubrun token create slack-bot --agent north-desk --surface slack-channel --expires 90d"
    )]
    Create {
        /// The principal that the token acts as; it has the permissions granted to this name
        name: String,
        /// Make every call as this agent
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// Make every call in this team
        #[arg(long, value_name = "NAME")]
        team: Option<String>,
        /// The surface that its calls arrive on, such as slack-channel
        #[arg(long, value_name = "LABEL")]
        surface: Option<String>,
        /// How long it lasts, such as 30d [default: until it is revoked]
        #[arg(long, value_name = "DURATION")]
        expires: Option<HumanDuration>,
    },
    /// List the tokens that are not revoked
    #[command(after_help = "Example: hubrun token list")]
    List,
    /// Revoke a token; its next request is refused
    #[command(after_help = "Example: hubrun token revoke 5c01d9e2")]
    Revoke {
        /// The token's id, from `token list`
        id: String,
    },
}

pub async fn run(cli: &Invocation, command: Command) -> Result<Exit> {
    let store = cli.open_store()?;
    let owner = Caller::local();
    match command {
        Command::Create { name, agent, team, surface, expires } => {
            let expires = expires.map(|lifetime| clock::from_now(lifetime.0));
            let token = NewToken { name, agent, team, surface, expires };
            let (id, secret) = store.create_token(&owner, &token)?;
            let mut json = json!(token);
            json["id"] = id.into();
            json["token"] = secret.clone().into();
            cli.print_result(&json, || secret);
            warn_of_unknown_scopes(cli, token).await?;
        }
        Command::List => {
            let rows = store.tokens()?.iter().map(|token| json!(token)).collect();
            let columns = ["id", "name", "agent", "team", "surface", "created", "expires"];
            cli.print_table(rows, &columns, "There are no tokens.");
        }
        Command::Revoke { id } => {
            let token = store.revoke_token(&owner, &id)?;
            cli.print_result(&json!(token), || format!("revoked {}'s token {id}", token.name));
        }
    }
    Ok(Exit::Done)
}

async fn warn_of_unknown_scopes(cli: &Invocation, NewToken { name, agent, team, .. }: NewToken) -> Result<()> {
    let caller = Caller { agent, team, ..Caller::new(name, "") };
    for scope in caller.scopes() {
        let (hub, _) = cli.open_hub_with_errors().await?;
        let snapshot = hub.snapshot();
        let catalog = snapshot.catalog();
        if catalog.restrictions_of(&scope).is_none() {
            let warning = Error::invalid(format!("there is no {scope}, so the token cannot call any tool yet"))
                .suggest(scope.owner().unwrap_or_default(), catalog.scope_names(&scope));
            terminal::print_warning(&warning);
        }
    }
    Ok(())
}
