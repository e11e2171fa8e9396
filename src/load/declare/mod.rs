//! Turns the declarations in one file into definitions.
//!
//! - [`DefinitionsBuilder`] collects a file's definitions and errors. Each kind of definition adds its `add_*` method
//!   in a file of its own.
//! - [`Fields`] reads the fields of one declaration, and records each error with its line.
//! - [`FileDiagnostics`] is what is wrong with a file that still loads.
//!
//! The order in which fields are read is visible: errors are reported in that order, and the hint for an unknown field
//! lists the known ones in that order.

mod agent;
mod auth;
mod builder;
mod connector;
mod database;
mod fields;
mod flow;
mod guard;
mod name;
mod script;
mod settings;
mod tool;
mod transport;
mod uses;

pub use builder::{DefinitionsBuilder, FileDiagnostics};
pub use fields::Fields;
pub use guard::read_guard;
pub use name::check_name;
pub use tool::{read_annotations, read_timeout};
pub use uses::{DeclaredUses, read_external_tool_uses};
