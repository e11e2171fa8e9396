//! The memory limit for one call of a host function.
//!
//! A host function builds its result outside the script's heap, where neither language's memory limit sees it. So it
//! counts the memory against a [`Budget`] before it allocates. A [`BoundedWriter`] does the same for text whose size
//! is not known in advance.

use std::{fmt, io};

use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use crate::error::{Error, Result};
use crate::value::{ByteSize, Value};

/// The bytes that one value takes in memory, not counting its content.
pub const VALUE_BYTES: usize = size_of::<Value>();

pub struct Budget<'a> {
    limit: ByteSize,
    spent: usize,
    /// Fails once the call must end.
    stop_check: &'a (dyn Fn() -> Result<()> + Sync),
}

impl<'a> Budget<'a> {
    pub fn new(limit: ByteSize) -> Self {
        Self::with_stop_check(limit, &|| Ok(()))
    }

    pub fn with_stop_check(limit: ByteSize, stop_check: &'a (dyn Fn() -> Result<()> + Sync)) -> Self {
        Self { limit, spent: 0, stop_check }
    }

    pub fn exceeded(limit: ByteSize) -> Error {
        Error::failed(format!("the script used over {limit} of memory"))
            .hint("to allow more, raise the hub's `limits.memory`")
    }

    pub fn remaining(&self) -> usize {
        self.limit.0.saturating_sub(self.spent)
    }

    /// Fails unless `count` items fit in the remaining budget, or if the call must end. It charges nothing, so it is
    /// for memory that is needed only while the function runs.
    pub fn ensure_fits(&self, count: usize, bytes_each: usize) -> Result<()> {
        if count.saturating_mul(bytes_each) > self.remaining() {
            return Err(Self::exceeded(self.limit));
        }
        self.check_stop()
    }

    /// Fails if the call must end.
    pub fn check_stop(&self) -> Result<()> {
        (self.stop_check)()
    }

    /// Checks the memory for a parser that builds a tree, assuming that each of `delimiters` in `text` begins a node.
    pub fn ensure_tree_fits(&self, text: &str, delimiters: &str, bytes_per_node: usize) -> Result<()> {
        let node_count = text.bytes().filter(|byte| delimiters.as_bytes().contains(byte)).count();
        self.ensure_fits(node_count, bytes_per_node)
    }

    /// Measures a document without building it. A malformed one passes, so that its parser reports the error.
    pub fn ensure_document_fits<'de>(&self, document: impl Deserializer<'de>) -> Result<()> {
        let mut counter = SizeCounter { bytes: 0, max_bytes: self.remaining() };
        _ = counter.deserialize(document);
        self.ensure_fits(1, counter.bytes)
    }

    pub fn ensure_json_fits(&self, text: &[u8]) -> Result<()> {
        // Text that would fit even if each byte became a value need not be measured.
        if text.len().saturating_mul(VALUE_BYTES) < self.remaining() {
            return Ok(());
        }
        self.ensure_document_fits(&mut serde_json::Deserializer::from_slice(text))
    }

    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.ensure_fits(1, bytes)?;
        self.spent += bytes;
        Ok(())
    }

    /// Charges the size of `value`, and returns it.
    pub fn charge_for(&mut self, value: Value) -> Result<Value> {
        self.charge(memory_size(&value))?;
        Ok(value)
    }

    /// Collects values, charging for each.
    pub fn collect(&mut self, items: impl IntoIterator<Item = impl Into<Value>>) -> Result<Vec<Value>> {
        items.into_iter().map(|item| self.charge_for(item.into())).collect()
    }

    /// Returns a writer for text that must fit in the remaining budget.
    pub fn text(&self) -> BoundedWriter {
        BoundedWriter { bytes: Vec::new(), max_bytes: self.remaining(), limit: self.limit, has_overflowed: false }
    }
}

/// A text buffer whose writes fail once it would exceed its budget.
pub struct BoundedWriter {
    bytes: Vec<u8>,
    max_bytes: usize,
    /// The whole budget's limit, for the error message.
    limit: ByteSize,
    has_overflowed: bool,
}

impl BoundedWriter {
    /// Returns the text. An overflow is reported in place of the error in `write_result`, which it caused.
    pub fn finish<T>(self, write_result: Result<T>) -> Result<String> {
        if self.has_overflowed {
            return Err(Budget::exceeded(self.limit));
        }
        write_result?;
        Ok(String::from_utf8_lossy(&self.bytes).into_owned())
    }
}

impl io::Write for BoundedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.has_overflowed || self.bytes.len() + bytes.len() > self.max_bytes {
            self.has_overflowed = true;
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Estimates the bytes that `value` takes in memory.
pub fn memory_size(value: &Value) -> usize {
    let content_size = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(memory_size).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + memory_size(field)).sum(),
        _ => 0,
    };
    VALUE_BYTES + content_size
}

/// Computes the [`memory_size`] of a document while it is parsed, and stops once that exceeds `max_bytes`.
struct SizeCounter {
    bytes: usize,
    max_bytes: usize,
}

impl<'de> DeserializeSeed<'de> for &mut SizeCounter {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.bytes += VALUE_BYTES;
        if self.bytes > self.max_bytes {
            return Err(D::Error::custom("too large"));
        }
        deserializer.deserialize_any(self)
    }
}

/// Implements the visitor methods for values that have no content to count.
macro_rules! visit_scalars {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for &mut SizeCounter {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    visit_scalars!(visit_unit(), visit_none(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));
    visit_scalars!(visit_i128(i128), visit_u128(u128));

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.bytes += text.len();
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while fields.next_key_seed(&mut *self)?.is_some() {
            // The key was counted as a value, but only its text takes memory.
            self.bytes -= VALUE_BYTES;
            fields.next_value_seed(&mut *self)?;
        }
        Ok(())
    }
}
