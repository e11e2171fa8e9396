//! Runs Python tools: functions under the OpenAI Agents SDK's `@function_tool`.
//!
//! - [`PythonSetup`] is everything that decides how Python starts: the interpreter, the variables and the sandbox.
//! - A *fork server* is a sandboxed Python process that has imported the SDK, which takes seconds. [`Python`] starts
//!   one for restricted files and one for all others, and replaces both when the setup changes.
//! - A *worker* is a fork of such a server. It loads one file and serves one call at a time, so a call that hangs or
//!   crashes affects no other. `worker.py` is the Python side of both.
//! - [`PythonModule`] is one version of one file, with its idle workers, and [`PythonTool`] is the handler of one of
//!   its tools.

mod fork_server;
mod interpreter;
mod module;
mod protocol;
mod runtime;
mod setup;
mod tool;
mod worker;

pub use module::PythonModule;
pub use protocol::{ModuleSources, ToolDescription};
pub use runtime::Python;
pub use setup::PythonSetup;
pub use tool::PythonTool;
