//! Tests of the built binary and the library, as their users meet them.

mod access;
mod agents;
mod approvals;
mod audit;
mod built_in;
mod cases;
mod connectors;
mod console;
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
