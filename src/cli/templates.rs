//! The hubs of `hubs/`, embedded in the binary.

/// The files are listed explicitly, so that a `.env` or state beside them is never embedded.
macro_rules! files {
    ($hub:literal: $($path:literal),+ $(,)?) => {
        &[$(($path, include_str!(concat!("../../hubs/", $hub, "/", $path)))),+]
    };
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Template {
    /// One tool, one flow and a test
    #[default]
    Starter,
    /// The hub behind `hubrun flow release`
    Release,
    /// A shop's stock, reorders and refunds, with agents and a team
    OpsDesk,
    /// Orders in PostgreSQL, refunds through an OpenAPI vendor, mail, and a bank's export
    OrderDesk,
}

impl Template {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starter => "starter",
            Self::Release => "release",
            Self::OpsDesk => "ops-desk",
            Self::OrderDesk => "order-desk",
        }
    }

    /// Returns commands that show what the hub does.
    pub fn example_commands(self) -> &'static [&'static str] {
        match self {
            Self::Starter => &["call greet name=Ada", "flow welcome name=Ada", "test", "client claude-code", "serve"],
            Self::Release => &["test", "flow release --dry-run"],
            Self::OpsDesk => &["call stock_level sku=LMP-2041", "flow reorder location=north", "test", "serve"],
            Self::OrderDesk => &["test", "check"],
        }
    }

    /// Returns each file's path and text.
    pub fn files(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Starter => files!("starter":
                ".env.example",
                "flows/welcome.lua",
                "hub.lua",
                "tests/welcome_test.lua",
                "tools/greet.lua",
            ),
            Self::Release => files!("release":
                ".env.example",
                "flows/release.lua",
                "hub.lua",
                "lib/changelog.lua",
                "lib/changes.lua",
                "lib/choose.lua",
                "lib/conventional.lua",
                "lib/git.lua",
                "lib/github.lua",
                "lib/headings.lua",
                "lib/history.lua",
                "lib/lists.lua",
                "lib/manifests/cargo.lua",
                "lib/manifests/go.lua",
                "lib/manifests/npm.lua",
                "lib/manifests/python.lua",
                "lib/mentions.lua",
                "lib/notes.lua",
                "lib/packages.lua",
                "lib/paths.lua",
                "lib/plan.lua",
                "lib/repository.lua",
                "lib/subject.lua",
                "lib/tags.lua",
                "lib/tree.lua",
                "lib/versions.lua",
                "tests/notes_test.lua",
                "tests/release_test.lua",
                "tests/versions_test.lua",
            ),
            Self::OpsDesk => files!("ops-desk":
                ".env.example",
                "agents/buyer.lua",
                "agents/north-desk/agent.lua",
                "agents/north-desk/system.md",
                "agents/north-desk/tools/stock.lua",
                "connectors/tickets.lua",
                "data/stock.csv",
                "evals/stock.md",
                "flows/low-stock-report.lua",
                "flows/reorder.lua",
                "hub.lua",
                "knowledge/returns.md",
                "lib/stock.lua",
                "portal/portal.py",
                "restricted/finance.lua",
                "teams/ops/team.lua",
                "teams/ops/tools/quote.lua",
                "tests/refund_test.lua",
                "tests/stock_test.lua",
                "tools/delivery-date/main.py",
                "tools/delivery-date/tool.json",
                "tools/notify.lua",
                "tools/quote.rhai",
                "tools/stock.lua",
                "tools/supplier.lua",
            ),
            Self::OrderDesk => files!("order-desk":
                ".env.example",
                "connectors/orders.lua",
                "data/bank.csv",
                "flows/reconcile.lua",
                "flows/refund/connectors.lua",
                "flows/refund/flow.lua",
                "flows/vendor_events.lua",
                "hub.lua",
                "schema.sql",
                "tests/reconcile_test.lua",
                "tests/refund_test.lua",
                "tools/orders.lua",
                "vendor.yaml",
            ),
        }
    }
}
