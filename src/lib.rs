//! hubrun turns a folder of Lua or Rhai files into an AI agent's toolbox. This is the library behind the
//! `hubrun` command, for programs that want a hub inside them.
//!
//! ```no_run
//! use hubrun::{Caller, Hub};
//!
//! # async fn example() -> hubrun::Result<()> {
//! let hub = Hub::open("hubs/ops-desk").await?;
//! let stock = hub.call(&Caller::new("ana", "api"), "stock_level", serde_json::json!({ "sku": "LMP-2041" })).await?;
//! println!("{stock}");
//! hub.close().await;
//! # Ok(())
//! # }
//! ```
#![deny(unsafe_code)]
#![warn(missing_docs)]

mod access;
mod agent;
mod backoff;
mod browser;
mod budget;
mod catalog;
mod cli;
mod clock;
mod connector;
mod database;
mod diff;
mod doctor;
mod domain;
mod embeddings;
mod error;
mod eval;
mod fingerprint;
mod flow;
mod gate;
mod host;
mod http;
mod hub;
mod load;
mod markdown;
mod messaging;
mod net;
mod oidc;
mod openapi;
mod process;
mod python;
mod schema;
mod script;
mod secrets;
mod server;
mod store;
mod tabular;
mod telemetry;
mod testing;
mod value;
mod webhook;

#[doc(hidden)]
pub use cli::main as cli_main;
pub use domain::Caller;
pub use error::{Error, ErrorKind, Result};
pub use hub::{Hub, NativeTool};
pub use process::memory::Allocator;
