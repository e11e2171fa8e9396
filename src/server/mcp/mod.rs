//! The hub as an MCP server, over stdio, streamable HTTP and the older HTTP+SSE.
//!
//! A *call* is a request that runs a script: `tools/call`, `prompts/get` or `resources/read`. rmcp's dispatch costs
//! more than a quick call does, so the transports parse each message themselves and pass rmcp only the rest.
//!
//! - [`exchange::Exchange`] answers one call, whatever the client and the transport.
//! - [`handler::McpHandler`] answers what goes through rmcp: handshakes, listings, completions and subscriptions.
//! - [`connection::Connection`] is a client that stays connected, on stdio or HTTP+SSE.
//! - [`session::ServerSession`] is the state of one client. A *stateless* request, which has protocol version
//!   2026-07-28 or later, needs none.
//! - [`outbox::Outbox`] queues a running call's progress, log lines and questions for the client.
//! - [`replicas::Replicas`] reaches a call that runs on another replica.
#![allow(deprecated)] // Clients still use logging, and the subscriptions of the 2025 protocol versions.

mod calls;
mod changes;
mod connection;
mod convert;
mod exchange;
mod handler;
mod headers;
pub mod http;
mod http_response;
mod http_sessions;
mod message;
mod outbox;
mod parked;
mod replica_message;
mod replicas;
mod resources;
mod session;
pub mod sse;
mod sse_sessions;
mod stdio;
mod stored_session;

pub use stdio::serve as serve_stdio;
