//! The declarations that become a [`Tool`]: `tool`, `override`, `prompt` and `resource`.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::builder::DefinitionsBuilder;
use super::fields::Fields;
use super::guard::read_guard;
use super::uses::{DeclaredUses, read_script_uses};
use crate::domain::{DefinitionKind, Handler, Origin, ResourceTemplate, Scope, Tool};
use crate::error::Error;
use crate::schema::{Schema, types};
use crate::script::ScriptFunction;
use crate::value::{self, HumanDuration, Map, Value, json, marker};

impl DefinitionsBuilder<'_> {
    pub(super) fn add_tool(
        &mut self,
        keyword: &str,
        name: String,
        fields: &mut Fields,
        run: Arc<ScriptFunction>,
        approval_condition: Arc<ScriptFunction>,
    ) {
        let source = self.source(fields);
        let is_override = keyword == "override";
        let description = if is_override {
            fields.optional("description")
        } else {
            fields.require("run", "give it a function that takes the arguments and returns the result");
            self.read_expected_description(fields)
        };
        if fields.peek("params").is_some() && fields.peek("schema").is_some() {
            fields.reject("schema", Error::invalid("give `params` or `schema`, not both"));
        }
        let template = if keyword == "resource" { read_resource_template(&name, fields) } else { None };
        let typed_params = read_params(fields);
        let json_schema = fields.parse("schema", Schema::from_json_schema);
        let params = typed_params.or(json_schema).or(template.as_ref().map(template_params));
        let guard = read_guard(fields, self.source_path.permission(), Some(approval_condition));
        let DeclaredUses { uses, disabled } = read_script_uses(fields, self.environment, !guard.restricted.is_empty());

        let scope = self.source_path.scope();
        let (name, origin) = match template {
            Some(template) => (DefinitionKind::Resource.qualify(&name), Origin::Resource(template.into())),
            None if keyword == "prompt" => (DefinitionKind::Prompt.qualify(&name), Origin::Prompt),
            None if scope == Scope::BuiltIn => (name, Origin::BuiltIn),
            None => (name, Origin::Script),
        };
        let handler: Arc<dyn Handler> = run;
        self.definitions.tools.push(Arc::new(Tool {
            is_override,
            description,
            params,
            returns: fields.parse("returns", |declared: Value| types::schema(&declared).map(Schema::new)),
            uses,
            timeout: read_timeout(fields, "timeout"),
            annotations: read_annotations(fields),
            guard,
            handler: fields.take_function("run").then_some(handler),
            disabled,
            ..Tool::new(name, scope, source, origin)
        }));
    }
}

/// A resource's `uri` defaults to its name.
fn read_resource_template(name: &str, fields: &mut Fields) -> Option<ResourceTemplate> {
    let uri = fields.optional("uri").unwrap_or_else(|| name.to_owned());
    let mime_type = fields.optional("mime_type");
    fields.ok_or_reject("uri", ResourceTemplate::new(uri, mime_type))
}

/// Returns a schema with a string parameter for each variable in the URI template.
fn template_params(template: &ResourceTemplate) -> Arc<Schema> {
    let properties: Map = template.variables.iter().map(|name| (name.clone(), json!({ "type": "string" }))).collect();
    Schema::new(json!({ "type": "object", "properties": properties }))
}

pub(super) fn read_params(fields: &mut Fields) -> Option<Arc<Schema>> {
    fields.parse("params", |declared: Value| match types::schema(&declared) {
        Ok(schema) if schema["type"] == "object" => Ok(Schema::new(schema)),
        Err(error) if declared.is_object() && value::marked(&declared, marker::FUNCTION).is_none() => Err(error),
        _ => Err(Error::invalid("expected a table of named types")),
    })
}

pub fn read_timeout(fields: &mut Fields, name: &'static str) -> Option<Duration> {
    fields.parse(name, |HumanDuration(timeout)| {
        if timeout.is_zero() {
            return Err(Error::invalid("it must be more than 0"));
        }
        Ok(timeout)
    })
}

/// MCP's tool annotations.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Annotations {
    title: Option<String>,
    read_only_hint: Option<bool>,
    destructive_hint: Option<bool>,
    idempotent_hint: Option<bool>,
    open_world_hint: Option<bool>,
}

/// Returns only the annotations that are set.
pub fn read_annotations(fields: &mut Fields) -> Option<Map> {
    let annotations: Annotations = fields.optional("annotations")?;
    let Value::Object(mut hints) = json!(annotations) else { return None };
    hints.retain(|_, hint| !hint.is_null());
    Some(hints)
}
