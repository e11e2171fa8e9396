//! Tests of the built binary and the library, as their users meet them.

mod access;
mod approvals;
mod audit;
mod cases;
mod connectors;
mod crashes;
mod examples;
mod external;
mod floors;
mod flows;
mod host;
mod loading;
mod mcp;
mod properties;
mod release;
mod reload;
mod schedules;
mod scopes;
mod secrets;
mod support;
