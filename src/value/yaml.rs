//! YAML as JSON values.

use super::Value;
use crate::error::{Context, Result};

const MERGE_KEY: &str = "<<";

/// Parses one document, and applies its merge keys.
pub fn parse_yaml(text: &str) -> Result<Value> {
    let mut value = yaml_serde::from_str(text).context(|| "this is not YAML")?;
    apply_merge_keys(&mut value);
    Ok(value)
}

fn apply_merge_keys(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(apply_merge_keys),
        Value::Object(fields) => {
            fields.values_mut().for_each(apply_merge_keys);
            let sources = match fields.get_mut(MERGE_KEY) {
                Some(Value::Array(sources)) if sources.iter().all(Value::is_object) => std::mem::take(sources),
                Some(source @ Value::Object(_)) => vec![source.take()],
                _ => return,
            };
            fields.shift_remove(MERGE_KEY);
            for (key, field) in sources.iter().filter_map(Value::as_object).flatten() {
                fields.entry(key).or_insert_with(|| field.clone());
            }
        }
        _ => {}
    }
}
