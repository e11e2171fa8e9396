//! `hubrun test`: runs a hub's Lua tests, each in a temporary copy of the hub with empty state and a frozen clock.
//!
//! - [`find_tests`] lists each [`TestCase`](runner::TestCase), and running one returns a [`TestResult`].
//! - [`TestHarness`](harness::TestHarness) implements the object that a Lua test knows as `desk`.

mod arguments;
mod files;
mod harness;
mod runner;
mod webhook;

pub use files::watched_folders;
pub use runner::{TestResult, find_tests};
