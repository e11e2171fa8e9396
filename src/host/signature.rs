//! A host function's signature, which also drives the decoding of its arguments.

use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result};
use crate::value::{self, Value};

/// `path(name: type, ...): type` or `path: type`, with LuaCATS types. A `?` after a name makes it optional.
#[derive(Clone, Copy)]
pub struct Signature(pub &'static str);

impl Signature {
    /// Returns the full name, such as `ctx.http.get`.
    pub fn path(self) -> &'static str {
        self.0.split(['(', ':']).next().unwrap_or_default()
    }

    /// Splits the path at its last dot, as in `ctx.http` and `get`.
    pub fn owner_and_name(self) -> (&'static str, &'static str) {
        self.path().rsplit_once('.').unwrap_or(("", self.path()))
    }

    /// Returns each parameter's name and type.
    pub fn params(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let after_parenthesis = self.0.split_once('(').map_or("", |(_, rest)| rest);
        let params = after_parenthesis.split_once(')').map_or("", |(params, _)| params);
        params.split(", ").filter_map(|param| param.split_once(": "))
    }

    pub fn returns(self) -> Option<&'static str> {
        self.0.rsplit(')').next()?.split_once(": ").map(|(_, returns)| returns)
    }

    /// Decodes a script's arguments into the tuple `A`. Missing arguments are null.
    pub(super) fn decode_arguments<A: DeserializeOwned>(self, mut arguments: Vec<Value>) -> Result<A> {
        let count = self.params().count();
        if !arguments.iter().skip(count).all(Value::is_null) {
            return Err(self.usage_error(Error::failed(format!("it takes at most {count} arguments"))));
        }
        arguments.resize(count, Value::Null);
        value::decode(Value::Array(arguments)).map_err(|error| self.usage_error(error))
    }

    /// Wrong arguments are a bug in the script and not its caller's fault, so the kind is `failed`, not `invalid`.
    fn usage_error(self, error: Error) -> Error {
        error
            .map_text(|text| self.replace_indexes_with_names(text))
            .with_kind(ErrorKind::Failed)
            .about(self.path())
            .hint(format!("it is called as {}", self.0))
    }

    /// Serde refers to an argument by its index in the tuple, as in `[1].timeout`.
    fn replace_indexes_with_names(self, text: &str) -> String {
        let mut text = text.to_owned();
        for (index, (name, _)) in self.params().enumerate() {
            text = text.replace(&format!("`[{index}]"), &format!("`{}", name.trim_end_matches('?')));
        }
        text
    }
}
