//! Turns the operations of an OpenAPI 3.0 or 3.1 file into tools.
//!
//! - [`Spec`] is the parsed file, with the files that it refers to.
//! - [`operation::Operation`] is one method on one path. It has the JSON Schema of its arguments, from [`schema`].
//! - [`parameter`] and [`body`] put arguments into a request, and [`OperationHandler`] sends it.
//!
//! A spec is read as plain JSON, and not into typed structures. Real ones break the standard in small ways, and a
//! mistake must cost only the operation that has it.

mod body;
mod handler;
mod operation;
mod parameter;
mod schema;
mod spec;

pub use handler::OperationHandler;
pub use operation::list_operations;
pub use spec::Spec;
