//! Loads the files of Python tools. [`crate::python`] runs them.
//!
//! - [`files`] says which files have tools, and finds the helpers that each may import.
//! - [`add_tools`] imports a file, and turns the SDK's tools into the hub's.

pub mod files;
mod tools;

pub use tools::add_tools;
