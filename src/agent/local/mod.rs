//! Models behind an installed coding agent, which runs the tool-calling loop itself.

pub mod claude;
pub mod codex;
pub mod process;
mod variables;
