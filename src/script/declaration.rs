//! What a script's top level declares, and how a function in a declaration is addressed.

use crate::error::{Location, Result};
use crate::value::Value;

/// One use of a declaring function such as `tool`. Markers replace the functions among its fields.
pub struct Declaration {
    pub keyword: String,
    pub name: Value,
    pub fields: Result<Value>,
    pub location: Location,
}

/// The keys that lead to a function in a declaration's fields, such as `["approval", "when"]`.
pub type FieldPath = &'static [&'static str];

/// The address of one function in a script.
#[derive(Clone, Copy)]
pub struct FunctionAddress {
    /// The declaration's index, in the order in which the top level makes them.
    pub declaration: usize,
    pub field: FieldPath,
}
