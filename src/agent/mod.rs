//! Agents: asks a model for an answer, and runs the tool calls that it makes through the gate as the caller.
//!
//! - [`answer()`] is the entry point. It takes an agent from a prompt to its answer.
//! - [`AgentConfig`] is the model, instructions and turn limit that apply to one call.
//! - [`session::AgentSession`] is the state of that call, which every provider is given.
//! - [`transcript::Transcript`] is its messages, from which each provider builds its own format.
//! - [`toolbox::Toolbox`] lists the tools that the model sees, and calls them.
//! - [`Endpoint`] is the server of a model, which may also provide embeddings.
//! - [`probe()`] checks for `hubrun doctor` whether a model can be used.
//!
//! `docs/architecture.md` says how to add a model provider.

mod answer;
mod api;
mod config;
mod conversation;
mod failure;
mod fakes;
mod files;
mod images;
mod local;
mod model_request;
mod model_tools;
mod probe;
mod resume;
mod session;
mod shorten;
mod telemetry;
mod toolbox;
mod transcript;
mod usage;

pub use answer::answer;
pub use api::Endpoint;
pub use config::AgentConfig;
pub use images::inspect as inspect_image;
pub use model_tools::{schema_warning, tool_count_warning};
pub use probe::probe;
pub use usage::check_token_budget;
