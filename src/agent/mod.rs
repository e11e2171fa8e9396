//! Agents: asks a model for an answer, and runs the tool calls that it makes through the gate as the caller.
//!
//! - [`answer()`] is the entry point. It takes an agent from a prompt to its answer.
//! - [`AgentConfig`] is the model, instructions and turn limit that apply to one call.
//! - [`session::AgentSession`] is the state of that call, which every provider is given.
//! - [`toolbox::Toolbox`] lists the tools that the model sees, and calls them.
//! - [`OpenAiEndpoint`] is a server with OpenAI's routes, which also provides embeddings.
//! - [`probe()`] checks for `hubrun doctor` whether a model can be used.
//!
//! # Adding a model provider
//!
//! A server that is compatible with OpenAI needs no code, only `OPENAI_BASE_URL`. For any other provider:
//!
//! 1. In `domain/agent.rs`, add a `Provider`, parse its prefix in `Model::parse`, and list it in `Model::FORMS`. Add
//!    the variable for its API key to `Model::KEYS`, so that the key is masked.
//! 2. Add a file here. For an HTTP API, implement [`chat_api::ChatApi`] as `anthropic.rs` does, and `chat_api.rs` runs
//!    the loop of requests and tool calls. For an installed program that runs that loop itself, write a `converse`
//!    function with [`process::AgentProcess`] as `claude.rs` does. It must call tools only through the toolbox.
//! 3. Add an arm to the `match` in `model_request.rs`, and to the one in `probe.rs`.

mod answer;
mod anthropic;
mod chat_api;
mod claude;
mod codex;
mod config;
mod fakes;
mod http;
mod model_request;
mod openai;
mod probe;
mod process;
mod session;
mod toolbox;

pub use answer::answer;
pub use config::AgentConfig;
pub use openai::OpenAiEndpoint;
pub use probe::probe;
