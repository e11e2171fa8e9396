//! The memory that one host function may take. Its result is built outside the script's heap, where neither
//! language's limit sees it, so it is counted here before it is allocated.

use std::{fmt, io};

use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use crate::error::{Error, Result};
use crate::value::{ByteSize, Value};

/// What a value takes, less its text.
pub const VALUE: usize = size_of::<Value>();

pub struct Budget<'a> {
    limit: ByteSize,
    spent: usize,
    /// Fails once the call must end.
    check: &'a dyn Fn() -> Result<()>,
}

impl<'a> Budget<'a> {
    pub fn new(limit: ByteSize) -> Self {
        Self::with_stop_check(limit, &|| Ok(()))
    }

    pub fn with_stop_check(limit: ByteSize, check: &'a dyn Fn() -> Result<()>) -> Self {
        Self { limit, spent: 0, check }
    }

    pub fn exceeded(limit: ByteSize) -> Error {
        Error::failed(format!("the script used over {limit} of memory")).hint("the hub's `limits.memory` sets this")
    }

    pub fn remaining(&self) -> usize {
        self.limit.0.saturating_sub(self.spent)
    }

    /// For memory that is needed only while the function works.
    pub fn ensure_room(&self, count: usize, each: usize) -> Result<()> {
        if count.saturating_mul(each) > self.remaining() { Err(Self::exceeded(self.limit)) } else { (self.check)() }
    }

    /// For a parser that builds a tree: each of `marks` in `text` may begin a node of `each` bytes.
    pub fn ensure_room_for_tree(&self, text: &str, marks: &str, each: usize) -> Result<()> {
        self.ensure_room(text.bytes().filter(|byte| marks.as_bytes().contains(byte)).count(), each)
    }

    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.ensure_room(1, bytes).map(|()| self.spent += bytes)
    }

    pub fn charge_for(&mut self, value: Value) -> Result<Value> {
        self.charge(weight(&value)).map(|()| value)
    }

    pub fn collect(&mut self, items: impl IntoIterator<Item = impl Into<Value>>) -> Result<Vec<Value>> {
        items.into_iter().map(|item| self.charge_for(item.into())).collect()
    }

    /// Text that is written piece by piece.
    pub fn text(&self) -> Text {
        Text { bytes: Vec::new(), most: self.remaining(), limit: self.limit, is_full: false }
    }

    /// Reads a document through without building it. One that is malformed passes, for its parser to report.
    pub fn ensure_room_for_document<'de>(&self, document: impl Deserializer<'de>) -> Result<()> {
        let mut count = Count { bytes: 0, most: self.remaining() };
        _ = count.deserialize(document);
        self.ensure_room(1, count.bytes)
    }

    pub fn ensure_room_for_json(&self, text: &[u8]) -> Result<()> {
        if text.len().saturating_mul(VALUE) < self.remaining() {
            return Ok(());
        }
        self.ensure_room_for_document(&mut serde_json::Deserializer::from_slice(text))
    }
}

pub struct Text {
    bytes: Vec<u8>,
    most: usize,
    limit: ByteSize,
    is_full: bool,
}

impl Text {
    /// `written` is how the writing ended.
    pub fn finish<T>(self, written: Result<T>) -> Result<String> {
        if self.is_full {
            return Err(Budget::exceeded(self.limit));
        }
        written.map(|_| String::from_utf8_lossy(&self.bytes).into_owned())
    }
}

impl io::Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_full |= self.bytes.len() + bytes.len() > self.most;
        if self.is_full { Err(io::ErrorKind::OutOfMemory.into()) } else { self.bytes.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn weight(value: &Value) -> usize {
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + weight(field)).sum(),
        _ => 0,
    };
    VALUE + inside
}

/// The `weight` of a value as it is parsed.
struct Count {
    bytes: usize,
    most: usize,
}

impl<'de> DeserializeSeed<'de> for &mut Count {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.bytes += VALUE;
        if self.bytes > self.most { Err(D::Error::custom("too large")) } else { deserializer.deserialize_any(self) }
    }
}

macro_rules! weightless {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for &mut Count {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    weightless!(visit_unit(), visit_none(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));
    weightless!(visit_i128(i128), visit_u128(u128));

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
            // A key is only its text.
            self.bytes -= VALUE;
            fields.next_value_seed(&mut *self)?;
        }
        Ok(())
    }
}
