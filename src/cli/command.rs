//! The subcommands and global flags, and which function runs each subcommand.

use clap::{CommandFactory, Parser, Subcommand};

use super::release_hub::{self, Fallback};
use super::{Exit, Invocation, terminal};
use super::{
    approvals, ask, audit, backup, call, chat, check, client, connectors, conversations, diff, doctor, eval, explain,
    flow, init, key, login, migrate, people, people_remove, runs, schedules, serve, signal, slack, test, token, tools,
    types, usage,
};
use crate::error::Result;

/// Turns a folder of Lua or Rhai files into an AI agent's toolbox.
#[derive(Parser)]
#[command(name = "hubrun", version, after_help = EXIT_STATUS_HELP)]
pub struct Cli {
    /// The hub's folder [default: the nearest one upward with a hub.lua or a hub/hub.lua]
    #[arg(long, global = true, value_name = "DIR", env = "HUBRUN_HUB", hide_env_values = true)]
    pub hub: Option<std::ffi::OsString>,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

const EXIT_STATUS_HELP: &str = "Exit codes: 0 done; 1 failed; 2 wrong usage or arguments, or the hub does not load; \
                           3 refused, or no such tool; 4 waiting.";

#[derive(Subcommand)]
pub enum Command {
    /// Create a small, working hub
    #[command(after_help = "Example: hubrun init my-hub")]
    Init(init::Args),
    /// List every error and warning in the hub, without running any tool
    #[command(after_help = "Example: hubrun check")]
    Check,
    /// Show who gains or loses what, between the hub at a git ref and its files now
    #[command(after_help = "Example: hubrun diff origin/main --check")]
    Diff(diff::Args),
    /// Run the hub's tests/*_test.lua, offline
    #[command(after_help = "Example: hubrun test refund --watch")]
    Test(test::Args),
    /// Write type stubs, so that an editor can complete host functions and the hub's tools
    #[command(after_help = "Example: hubrun types")]
    Types,
    /// Check variables, connectors, the sandbox, the browser, models, mail, messaging, traces and databases
    #[command(after_help = "Example: hubrun doctor")]
    Doctor,
    /// List what a caller can call
    #[command(after_help = "Example: hubrun tools --agent north-desk")]
    Tools(tools::Args),
    /// Call a tool and print its result
    #[command(after_help = "Example: hubrun call stock_level sku=LMP-2041 location=north")]
    Call(call::Args),
    /// Show each definition of a tool, which wins, and why a caller may or may not call it
    #[command(after_help = "Example: hubrun explain stock_level --agent north-desk")]
    Explain(explain::Args),
    /// Ask an agent, and print its answer
    #[command(after_help = "Example: hubrun ask 'How many LMP-2041 lamps are in the north store?' --agent north-desk")]
    Ask(ask::Args),
    /// Talk with an agent
    #[command(after_help = "Example: hubrun chat --team ops --model claude-local")]
    Chat(ask::ChatArgs),
    /// List, show or delete stored conversations
    #[command(after_help = "Example: hubrun conversations --as ana")]
    Conversations(conversations::Args),
    /// Show how many tokens models have used
    #[command(after_help = "Example: hubrun usage --by model --since 7d")]
    Usage(usage::Args),
    /// Run the cases in evals/ with a real model
    #[command(after_help = "Example: hubrun eval --tag stock")]
    Eval(eval::Args),
    /// Run a flow, or list them
    #[command(after_help = "Example: hubrun flow release push=true")]
    Flow(flow::Args),
    /// List, show, resume or cancel runs of flows
    #[command(after_help = "Example: hubrun runs --status waiting")]
    Runs(runs::Args),
    /// Send a signal to the oldest run that waits for it
    #[command(after_help = r#"Example: hubrun signal refund:re_1 --args '{"status": "succeeded"}'"#)]
    Signal(signal::Args),
    /// List, run, pause or resume scheduled flows
    #[command(after_help = "Example: hubrun schedules pause low-stock-report")]
    Schedules(schedules::Args),
    /// List the pending approvals
    #[command(after_help = "Example: hubrun approvals --as ben")]
    Approvals(approvals::ListArgs),
    /// Approve a held call or run
    #[command(after_help = "Example: hubrun approve 4f9c2a71be03 --as ben --note 'Checked the receipt'")]
    Approve(approvals::DecideArgs),
    /// Reject a held call or run
    #[command(after_help = "Example: hubrun reject 4f9c2a71be03 --as ben --note 'Wrong order'")]
    Reject(approvals::DecideArgs),
    /// Grant a permission to someone
    #[command(after_help = "Example: hubrun grant ana finance")]
    Grant(people::Args),
    /// Revoke a permission
    #[command(after_help = "Example: hubrun revoke ana finance")]
    Revoke(people::Args),
    /// List who has which permissions, or remove someone
    #[command(after_help = "Example: hubrun people")]
    People {
        #[command(subcommand)]
        command: Option<people_remove::Command>,
    },
    /// Create, list or revoke bearer tokens
    #[command(subcommand, after_help = "Example: hubrun token create ana --expires 30d")]
    Token(token::Command),
    /// Print a link that signs someone in to the console, once
    #[command(after_help = "Example: hubrun login ana")]
    Login(login::Args),
    /// Set up the hub's Slack app
    #[command(subcommand, after_help = "Example: hubrun slack manifest")]
    Slack(slack::Command),
    /// Show the audit log, newest first
    #[command(after_help = "Example: hubrun audit --outcome denied --since 2h")]
    Audit(audit::Args),
    /// Connect to each connector, and show its state, protocol version, tools and last error
    #[command(after_help = "Example: hubrun connectors")]
    Connectors,
    /// Sign the hub in to a connector with OAuth
    #[command(after_help = "Example: hubrun connect tickets")]
    Connect(connectors::ConnectArgs),
    /// Serve MCP on stdin and stdout
    #[command(after_help = "Example: hubrun --hub ~/ops-desk mcp --as claude")]
    Mcp(serve::StdioArgs),
    /// Serve MCP, the API, the console and webhooks over HTTP, and run schedules
    #[command(after_help = "Example: hubrun serve --port 7878")]
    Serve(serve::HttpArgs),
    /// Print the configuration that an MCP client needs to start the hub, or to reach it with OAuth
    #[command(after_help = "Example: hubrun client claude-code > ../project/.mcp.json")]
    Client(client::Args),
    /// Copy the hub's database to a file, even while a server is running
    #[command(after_help = "Example: hubrun backup ~/desk.db")]
    Backup(backup::Args),
    /// Replace the database with a backup; its pending approvals become void, and its unfinished runs are stopped
    #[command(after_help = "Example: hubrun restore ~/desk.db")]
    Restore(backup::Args),
    /// Copy the hub's state from SQLite to an empty PostgreSQL database, with its waiting runs and pending approvals
    #[command(after_help = "Example: hubrun migrate postgres://hubrun:PASSWORD@db.example.com/desk")]
    Migrate(migrate::Args),
    /// Change the key that encrypts the hub's secrets
    #[command(subcommand, after_help = "Example: HUBRUN_NEW_KEY=$(cat new-key) hubrun key rotate")]
    Key(key::Command),
    /// Print a shell completion script
    #[command(after_help = "Example: source <(hubrun completions bash)")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn is_server(&self) -> bool {
        matches!(self, Self::Mcp(_) | Self::Serve(_))
    }

    /// A test's calls are not real, and `doctor` reports on tracing itself.
    pub fn is_traced(&self) -> bool {
        !matches!(self, Self::Test(_) | Self::Doctor)
    }

    /// Whether this command uses the built-in release hub when it finds no other hub.
    pub fn fallback(&self) -> Fallback {
        match self {
            Self::Flow(args) if args.name.as_deref().is_none_or(|name| name == release_hub::FLOW) => Fallback::Create,
            Self::Runs(_) | Self::Approvals(_) | Self::Approve(_) | Self::Reject(_) => Fallback::IfPresent,
            // A release that a second person must approve needs these too.
            Self::Grant(_) | Self::Revoke(_) | Self::People { .. } | Self::Audit(_) => Fallback::IfPresent,
            _ => Fallback::Never,
        }
    }

    pub async fn run(self, cli: &Invocation) -> Result<Exit> {
        match self {
            Self::Init(args) => init::run(cli, args).await,
            Self::Check => check::run(cli).await,
            Self::Diff(args) => diff::run(cli, args).await,
            Self::Test(args) => test::run(cli, args).await,
            Self::Types => types::run(cli).await,
            Self::Doctor => doctor::run(cli).await,
            Self::Tools(args) => tools::run(cli, args).await,
            Self::Call(args) => call::run(cli, args).await,
            Self::Explain(args) => explain::run(cli, args).await,
            Self::Ask(args) => ask::ask(cli, args).await,
            Self::Chat(args) => chat::run(cli, args).await,
            Self::Conversations(args) => conversations::run(cli, args).await,
            Self::Usage(args) => usage::run(cli, args),
            Self::Eval(args) => eval::run(cli, args).await,
            Self::Flow(args) => flow::run(cli, args).await,
            Self::Runs(args) => runs::run(cli, args).await,
            Self::Signal(args) => signal::run(cli, args).await,
            Self::Schedules(args) => schedules::run(cli, args).await,
            Self::Approvals(args) => approvals::list(cli, args).await,
            Self::Approve(args) => approvals::approve(cli, args).await,
            Self::Reject(args) => approvals::reject(cli, args).await,
            Self::Grant(args) => people::grant(cli, args).await,
            Self::Revoke(args) => people::revoke(cli, args).await,
            Self::People { command: None } => people::list(cli).await,
            Self::People { command: Some(command) } => people_remove::run(cli, command).await,
            Self::Token(command) => token::run(cli, command).await,
            Self::Login(args) => login::run(cli, args),
            Self::Slack(command) => slack::run(cli, command).await,
            Self::Audit(args) => audit::run(cli, args).await,
            Self::Connectors => connectors::list(cli).await,
            Self::Connect(args) => connectors::connect(cli, args).await,
            Self::Mcp(args) => serve::stdio(cli, args).await,
            Self::Serve(args) => serve::http(cli, args).await,
            Self::Client(args) => client::run(cli, args).await,
            Self::Backup(args) => backup::backup(cli, args),
            Self::Restore(args) => backup::restore(cli, args),
            Self::Migrate(args) => migrate::run(cli, args),
            Self::Key(command) => key::run(cli, command),
            Self::Completions { shell } => Ok(print_completions(shell)),
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "hubrun", &mut script);
    terminal::print(&String::from_utf8_lossy(&script));
    Exit::Done
}
