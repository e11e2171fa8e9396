//! A tool's parameters as a form, with a field for each part of an object or a list.
//!
//! A field's key is its path: `arg.lines/0/sku`. What has no simple shape is typed as JSON. So can the whole form be,
//! since an empty field cannot say whether it is left out, `null` or empty.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::form::FormFields;
use crate::schema::{Schema, describe, names_type, parse_user_input, properties, requires};
use crate::secrets::Mask;
use crate::value::{self, Map, Value, json};

const PREFIX: &str = "arg.";
/// The key of the one field that has all arguments.
pub const JSON_KEY: &str = "args";
const MAX_DEPTH: usize = 5;
/// A reference may lead back to itself, and the fields would multiply at each level.
const MAX_REFERENCE_DEPTH: usize = 3;
const MULTILINE_NAMES: [&str; 8] = ["body", "code", "content", "description", "html", "message", "prompt", "text"];

/// Each message is under the key of its field.
pub type FieldErrors = BTreeMap<String, String>;

enum Shape {
    Object,
    List,
    Choice(Vec<Value>),
    Number,
    Text,
    Json,
}

/// One part of the arguments.
#[derive(Clone)]
struct Field<'a> {
    root: &'a Value,
    /// As it is written, and with a reference or an optional `null` resolved.
    declared: &'a Value,
    schema: &'a Value,
    name: String,
    key: String,
    depth: usize,
    is_required: bool,
    is_secret: bool,
}

impl<'a> Field<'a> {
    fn root(schema: &'a Schema) -> Self {
        let root = schema.json();
        let (name, key) = Default::default();
        Self { root, declared: root, schema: root, name, key, depth: 0, is_required: true, is_secret: false }
    }

    fn child(&self, name: &str, declared: &'a Value, is_required: bool) -> Self {
        let key = if self.depth == 0 { format!("{PREFIX}{name}") } else { format!("{}/{name}", self.key) };
        let schema = resolve(self.root, declared);
        let is_secret = self.is_secret || declared["writeOnly"] == true || schema["writeOnly"] == true;
        Self {
            root: self.root,
            declared,
            schema,
            name: name.into(),
            key,
            depth: self.depth + 1,
            is_required,
            is_secret,
        }
    }

    fn members(&self) -> impl Iterator<Item = Self> {
        let child = |(name, schema): (&String, _)| self.child(name, schema, requires(self.schema, name));
        let (required, optional): (Vec<_>, Vec<_>) =
            properties(self.schema).map(child).partition(|member| member.is_required);
        required.into_iter().chain(optional)
    }

    fn item(&self, index: &str) -> Self {
        self.child(index, &self.schema["items"], false)
    }

    /// The items that `inputs` has fields for. Rows may have been removed, so their numbers have gaps.
    fn items(&self, inputs: &FormFields) -> Vec<Self> {
        let prefix = format!("{}/", self.key);
        let rests = inputs.0.range(prefix.clone()..).map_while(|(key, _)| key.strip_prefix(&prefix));
        let numbers: BTreeSet<u64> = rests.filter_map(|rest| rest.split('/').next()?.parse().ok()).collect();
        numbers.iter().map(|number| self.item(&number.to_string())).collect()
    }

    fn shape(&self) -> Shape {
        let schema = self.schema;
        let is_reference = !std::ptr::eq(self.declared, schema);
        let may_nest = self.depth < if is_reference { MAX_REFERENCE_DEPTH } else { MAX_DEPTH };
        let types: Vec<_> = ["string", "integer", "number", "boolean", "object", "array"]
            .into_iter()
            .filter(|name| names_type(schema, name))
            .collect();
        match (schema["enum"].as_array(), &types[..]) {
            (Some(choices), _) => Shape::Choice(choices.iter().filter(|choice| !choice.is_null()).cloned().collect()),
            (_, ["boolean"]) => Shape::Choice(vec![true.into(), false.into()]),
            (_, ["integer"] | ["number"] | ["integer", "number"]) => Shape::Number,
            (_, ["string", ..]) => Shape::Text,
            (_, ["object"]) if may_nest && properties(schema).next().is_some() => Shape::Object,
            (_, ["array"]) if may_nest && schema["items"].is_object() => Shape::List,
            _ => Shape::Json,
        }
    }

    fn is_nullable(&self) -> bool {
        let branches = ["anyOf", "oneOf"].into_iter().filter_map(|keyword| self.declared[keyword].as_array()).flatten();
        branches.chain([self.declared]).any(|schema| value::items(&schema["type"]).contains(&"null".into()))
    }

    fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.declared.get(name).or(self.schema.get(name))
    }

    /// Whether what is typed into its one input may have a secret in it.
    fn may_be_secret(&self) -> bool {
        let text = self.schema.to_string();
        self.is_secret
            || text.contains("\"writeOnly\"")
            || (text.contains("\"$ref\"") && self.root.to_string().contains("\"writeOnly\""))
    }

    fn view(&self, inputs: &FormFields, errors: &FieldErrors) -> Value {
        let mut view = json!({
            "name": self.name,
            "key": self.key,
            "about": self.keyword("description"),
            "takes": describe(self.schema),
            "required": self.is_required,
            "default": self.keyword("default").filter(|default| !default.is_null()).map(value::text),
            "value": inputs.raw(&self.key),
            "error": errors.get(&self.key),
        });
        let (kind, details) = match self.shape() {
            Shape::Object => ("object", self.members().map(|member| member.view(inputs, errors)).collect()),
            Shape::List => {
                let mut items = self.items(inputs);
                if items.is_empty() {
                    items.push(self.item("0"));
                }
                // The page's script puts a number in place of this name.
                let placeholder = format!("-new{}-", self.depth);
                view["new_item"] = self.item(&placeholder).view(&FormFields::default(), &FieldErrors::new());
                ("list", items.iter().map(|item| item.view(inputs, errors)).collect())
            }
            Shape::Choice(choices) => ("choice", choices.iter().map(value::text).collect()),
            _ if self.is_secret => ("secret", Value::Null),
            Shape::Number => ("number", Value::Null),
            Shape::Text if self.schema["format"] == "date" => ("date", Value::Null),
            Shape::Text => ("text", MULTILINE_NAMES.contains(&self.name.as_str()).into()),
            Shape::Json => ("json", Value::Null),
        };
        view["kind"] = kind.into();
        view["details"] = details;
        view
    }

    fn fill(&self, value: &Value, inputs: &mut FormFields) {
        match (self.shape(), value) {
            (_, Value::Null) => {}
            _ if *value == Mask::placeholder() => {}
            (Shape::Object, Value::Object(_)) => {
                self.members().for_each(|member| member.fill(&value[&member.name], inputs))
            }
            (Shape::List, Value::Array(items)) => {
                items.iter().enumerate().for_each(|(index, item)| self.item(&index.to_string()).fill(item, inputs));
            }
            (Shape::Json, _) => _ = inputs.0.insert(self.key.clone(), format!("{value:#}")),
            _ => _ = inputs.0.insert(self.key.clone(), value::text(value).into_owned()),
        }
    }
}

fn resolve<'a>(root: &'a Value, mut schema: &'a Value) -> &'a Value {
    for _ in 0..MAX_DEPTH {
        let branches =
            ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
        let only_branch = match branches.filter(|branch| branch["type"] != "null").collect::<Vec<_>>()[..] {
            [only] if schema.get("type").is_none() => Some(only),
            _ => None,
        };
        let referenced = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
        let Some(inner) = referenced.or(only_branch) else { break };
        schema = inner;
    }
    schema
}

/// Returns the fields for a template.
pub fn view(schema: &Schema, inputs: &FormFields, errors: &FieldErrors) -> Value {
    Field::root(schema).members().map(|field| field.view(inputs, errors)).collect()
}

/// Returns what to type for these arguments. Masked ones stay empty.
pub fn inputs_for(schema: &Schema, args: &Value) -> FormFields {
    let mut inputs = FormFields::default();
    Field::root(schema).members().for_each(|field| field.fill(&args[&field.name], &mut inputs));
    let prepared = |mut args: Value| {
        schema.prepare(&mut args);
        args
    };
    let is_masked = value::leaves(args).contains(&&Mask::placeholder());
    if args.is_object() && !is_masked && prepared(SubmittedForm::read(schema, &inputs).args) != prepared(args.clone()) {
        inputs.0.insert(JSON_KEY.into(), format!("{args:#}"));
    }
    inputs
}

/// A form that has been read.
#[derive(Default)]
pub struct SubmittedForm {
    pub args: Value,
    /// What was typed, except for secrets.
    pub inputs: FormFields,
    /// What cannot be made into arguments at all.
    pub errors: FieldErrors,
    /// The names of fields that were filled in, and which the tool no longer has.
    pub unknown: Vec<String>,
    /// The key of each path in the arguments.
    keys: HashMap<Vec<String>, String>,
    read_keys: BTreeSet<String>,
}

impl SubmittedForm {
    pub fn read(schema: &Schema, form: &FormFields) -> Self {
        let mut submitted = Self::default();
        if let Some(text) = form.0.get(JSON_KEY) {
            submitted.read_json(schema, text);
            return submitted;
        }
        submitted.args = submitted.read_members(&Field::root(schema), form, &[]).into();
        let filled = form.0.iter().filter(|(key, text)| !text.is_empty() && !submitted.read_keys.contains(*key));
        submitted.unknown = filled.filter_map(|(key, _)| key.strip_prefix(PREFIX)).map(String::from).collect();
        submitted
    }

    fn read_json(&mut self, schema: &Schema, text: &str) {
        match serde_json::from_str(&value::clean_json(text)) {
            Ok(args) => self.args = args,
            Err(error) => _ = self.errors.insert(JSON_KEY.into(), not_json(&error)),
        }
        self.inputs.0.insert(JSON_KEY.into(), if schema.has_secrets() { String::new() } else { text.into() });
    }

    /// Puts each way in which the arguments break the schema beside the nearest field.
    pub fn validate(&mut self, schema: &Schema) {
        let mut args = self.args.clone();
        schema.prepare(&mut args);
        for (path, message) in schema.field_errors(&args) {
            let Some(length) = (1..=path.len()).rfind(|length| self.keys.contains_key(&path[..*length])) else {
                continue;
            };
            let key = &self.keys[&path[..length]];
            let message = match &path[length..] {
                // A message may quote the value.
                _ if self.read_keys.contains(key) && self.inputs.raw(key).is_empty() => {
                    "this is not a value that it takes".into()
                }
                [] => message,
                inner => format!("at `{}`: {message}", inner.join(".")),
            };
            self.errors.entry(key.clone()).or_insert(message);
        }
    }

    fn read_members(&mut self, field: &Field, form: &FormFields, path: &[String]) -> Map {
        let read = |member: Field| {
            Some((
                member.name.clone(),
                self.read_field(&member, form, [path, std::slice::from_ref(&member.name)].concat())?,
            ))
        };
        field.members().filter_map(read).collect()
    }

    /// A field that was left empty is not passed, unless it is a list or an object that is required.
    fn read_field(&mut self, field: &Field, form: &FormFields, path: Vec<String>) -> Option<Value> {
        let text = form.raw(&field.key).replace("\r\n", "\n");
        let value = match field.shape() {
            _ if !text.is_empty() => Some(self.read_text(field, text)),
            Shape::Object => {
                let members = self.read_members(field, form, &path);
                let is_needed = field.is_required && !field.is_nullable();
                (is_needed || members.values().any(has_content)).then(|| members.into())
            }
            Shape::List => {
                let mut items = Vec::new();
                for item in field.items(form) {
                    items.extend(self.read_field(&item, form, [&path[..], &[items.len().to_string()]].concat()));
                }
                (field.is_required || !items.is_empty()).then(|| items.into())
            }
            _ => {
                self.inputs.0.insert(field.key.clone(), text);
                None
            }
        };
        self.keys.insert(path, field.key.clone());
        value.or((field.is_required && field.is_nullable()).then_some(Value::Null))
    }

    fn read_text(&mut self, field: &Field, text: String) -> Value {
        let choices = if let Shape::Choice(choices) = field.shape() { choices } else { Vec::new() };
        let chosen = choices.into_iter().find(|choice| value::text(choice) == text);
        let is_taken = |value: &Value| {
            (value.is_array() && names_type(field.schema, "array"))
                || (value.is_object() && names_type(field.schema, "object"))
        };
        let chosen = chosen.or_else(|| serde_json::from_str(&text).ok().filter(is_taken));
        let value = chosen.unwrap_or_else(|| parse_user_input(field.schema, &text));
        let is_meant_as_json = names_type(field.schema, "object") || text.trim_start().starts_with(['{', '[']);
        if matches!(field.shape(), Shape::Json)
            && is_meant_as_json
            && let Err(error) = serde_json::from_str::<Value>(&text)
        {
            self.errors.insert(field.key.clone(), not_json(&error));
        }
        self.read_keys.insert(field.key.clone());
        self.inputs.0.insert(field.key.clone(), if field.may_be_secret() { String::new() } else { text });
        value
    }
}

/// An empty list or object is there only because it is required of an object that may itself be left out.
fn has_content(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => members.values().any(has_content),
        _ => true,
    }
}

/// The parser's own message may quote a secret.
pub fn not_json(error: &serde_json::Error) -> String {
    format!("this is not JSON: see line {}, column {}", error.line(), error.column())
}
