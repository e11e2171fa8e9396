//! The flags that say who makes a call: `--as`, `--agent`, `--team` and `--flow`.

use crate::domain::{Caller, Principal, Surface};

/// Whoever has the shell owns the hub, and may act as anyone.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Who calls")]
pub struct CallerArgs {
    /// The caller's name [default: local]
    #[arg(long = "as", value_name = "NAME", global = true)]
    pub name: Option<String>,
    /// Call as this agent, with its tools and overrides
    #[arg(long, value_name = "NAME", global = true)]
    agent: Option<String>,
    /// Call in this team
    #[arg(long, value_name = "NAME", global = true)]
    team: Option<String>,
    /// Call in this flow
    #[arg(long, value_name = "NAME", global = true)]
    pub flow: Option<String>,
}

impl CallerArgs {
    pub fn named(name: Option<String>) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn caller_on(&self, surface: Surface) -> Caller {
        let principal = self.name.clone().map_or(Principal::Local, Principal::from);
        Caller {
            agent: self.agent.clone(),
            team: self.team.clone(),
            flow: self.flow.clone(),
            cwd: std::env::current_dir().ok(),
            ..Caller::on_surface(principal, surface)
        }
    }

    pub fn cli_caller(&self) -> Caller {
        self.caller_on(Surface::Cli)
    }
}
