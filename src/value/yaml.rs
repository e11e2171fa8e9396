//! YAML as JSON values.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Map, Value};
use crate::error::{Context, Result};

const MERGE_KEY: &str = "<<";

/// Parses one document. Unlike serde_json's own conversion, this applies merge keys and takes integers of any size.
pub fn parse_yaml(text: &str) -> Result<Value> {
    yaml_serde::from_str(text).map(|Node(value)| value).context(|| "this is not YAML")
}

struct Node(Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor).map(Self)
    }
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($visit:ident($name:ident: $kind:ty) => $value:expr),*) => {
        $(fn $visit<E>(self, $name: $kind) -> Result<Value, E> {
            Ok($value.into())
        })*
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a value without a tag")
    }

    visit_scalars!(
        visit_bool(flag: bool) => flag,
        visit_str(text: &str) => text,
        visit_i64(number: i64) => number,
        visit_u64(number: u64) => number,
        visit_f64(number: f64) => number,
        visit_i128(number: i128) => number as f64,
        visit_u128(number: u128) => number as f64
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|Node(value)| value)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((key, Node(value))) = entries.next_entry::<String, Node>()? {
            if key == MERGE_KEY && super::items(&value).iter().all(Value::is_object) {
                for (key, merged) in super::items(&value).iter().filter_map(Value::as_object).flatten() {
                    fields.entry(key).or_insert_with(|| merged.clone());
                }
            } else {
                fields.insert(key, value);
            }
        }
        Ok(fields.into())
    }
}
