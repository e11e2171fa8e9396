//! A schema as a type that lua-language-server knows.

use crate::value::Value;

/// What that language cannot say is `any`.
pub fn type_of(schema: &Value) -> String {
    let is_plain =
        |choice: &Value| choice.as_str().map_or(choice.is_i64(), |text| !text.contains(['"', '\\', '\n', '\r']));
    if let Some(choices) = schema["enum"].as_array().filter(|all| !all.is_empty() && all.iter().all(is_plain)) {
        return choices.iter().map(Value::to_string).collect::<Vec<_>>().join("|");
    }
    match schema["type"].as_str() {
        Some(kind @ ("string" | "integer" | "number" | "boolean")) => kind.into(),
        Some("array") => format!("({})[]", type_of(&schema["items"])),
        Some("object") => match fields(schema).map(|(name, kind, _)| format!("{name}: {kind}")).collect::<Vec<_>>() {
            fields if fields.is_empty() => "table".into(),
            fields => format!("{{ {} }}", fields.join(", ")),
        },
        _ => "any".into(),
    }
}

/// An object's fields: each one's name, with a `?` if it is optional, its type, and its description.
pub fn fields(schema: &Value) -> impl Iterator<Item = (String, String, &str)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        let is_required = schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
        let name = format!("{}{}", key(name), if is_required { "" } else { "?" });
        (name, type_of(field), field["description"].as_str().unwrap_or_default())
    })
}

pub fn key(name: &str) -> String {
    let is_word =
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // Before a field's name, these would be read as its visibility.
    if is_word && !["public", "private", "protected", "package"].contains(&name) {
        name.into()
    } else {
        format!("[{}]", Value::from(name))
    }
}
