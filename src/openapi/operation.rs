//! Builds an operation from its place in a spec.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use reqwest::Method;
use url::Url;

use super::body::{RequestBody, is_json};
use super::parameter::{Parameter, ParameterLocation, Style};
use super::schema::{MAX_DESCRIPTION_BYTES, SchemaConverter, describe};
use super::spec::Spec;
use crate::domain::ApiSettings;
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value::{self, Map, Value, json};

pub(super) const BODY_ARGUMENT: &str = "body";
pub(super) static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{([^{}]+)\}").expect("it is valid"));
const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];
/// The standard ignores the first three as parameters. With the others an argument could change where a request
/// goes, or what it does.
const RESERVED_HEADERS: &str = "accept content-type authorization host content-length transfer-encoding connection \
                                x-http-method-override x-http-method x-method-override x-forwarded-host";

/// An operation that has not been built, which is the slow part.
pub struct ListedOperation<'a> {
    /// Its `operationId`. If it has none of its own, one is made from its method and path.
    pub id: String,
    method: &'a str,
    path: &'a str,
    path_item: &'a Value,
}

pub struct Operation {
    pub description: String,
    pub params: Arc<Schema>,
    pub(super) method: Method,
    /// With `{name}` for each path parameter.
    pub(super) path: String,
    pub(super) parameters: Vec<Parameter>,
    pub(super) body: Option<RequestBody>,
    pub(super) accept: Option<String>,
}

/// Also returns an error for each path whose operations cannot even be listed.
pub fn list_operations(spec: &Spec) -> (Vec<ListedOperation<'_>>, Vec<Error>) {
    let mut operations = Vec::new();
    let mut errors = Vec::new();
    let mut ids = HashSet::new();
    for (path, declared) in
        spec.root["paths"].as_object().into_iter().flatten().filter(|(path, _)| !path.starts_with("x-"))
    {
        let path_item = match spec.resolve(declared) {
            Ok(path_item) => path_item,
            Err(error) => {
                errors.push(error.about(format_args!("the path {path} is not offered")));
                continue;
            }
        };
        for method in METHODS.into_iter().filter(|method| path_item[method].is_object()) {
            let own_id = spec.resolve(&path_item[method]).ok().and_then(|operation| operation["operationId"].as_str());
            let own_id = own_id.filter(|id| !id.is_empty() && !ids.contains(*id)).map(String::from);
            let words = path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            let mut id = own_id.unwrap_or_else(|| Vec::from_iter([method].into_iter().chain(words)).join("_"));
            if ids.contains(&id) {
                id = format!("{id}_{:.6}", value::digest([path]));
            }
            ids.insert(id.clone());
            operations.push(ListedOperation { id, method, path, path_item });
        }
    }
    (operations, errors)
}

impl ListedOperation<'_> {
    pub fn build(&self, spec: &Spec, settings: &ApiSettings) -> Result<Operation> {
        let declared = spec.resolve(&self.path_item[self.method])?;
        let method: Method = self.method.to_uppercase().parse().unwrap_or_default();
        if method == Method::TRACE {
            return Err(Error::invalid("TRACE would echo the connector's credentials"));
        }
        self.check_server(spec, declared, settings)?;

        // Some specs add a fragment to tell two operations on one path apart.
        let path = self.path.split('#').next().unwrap_or_default();
        let mut converter = SchemaConverter::new(spec);
        let mut arguments = Arguments::default();
        let request_body = spec.resolve(&declared["requestBody"])?;
        let has_body = method != Method::GET && method != Method::HEAD;
        let body = if has_body { RequestBody::new(request_body, &mut converter)? } else { None };

        let mut parameters = Vec::new();
        for parameter in self.declared_parameters(spec, declared)? {
            if let Some((mut built, schema)) = build_parameter(parameter, path, settings, &mut converter)? {
                if arguments.properties.contains_key(&built.name) || (built.name == BODY_ARGUMENT && body.is_some()) {
                    built.argument = format!("{}_{}", value::text(&parameter["in"]), built.name);
                }
                arguments.add(
                    &built.argument,
                    schema,
                    parameter["required"] == true || built.location == ParameterLocation::Path,
                );
                parameters.push(built);
            }
        }
        check_path(path, &parameters)?;
        let body = body.map(|(body, schema)| {
            arguments.add(BODY_ARGUMENT, schema, request_body["required"] == true);
            body
        });
        Ok(Operation {
            description: self.description(declared),
            params: arguments.into_schema(converter.finish()?)?,
            method,
            path: path.to_owned(),
            parameters,
            body,
            accept: accepted_type(spec, declared),
        })
    }

    /// A connector's credentials are for one server.
    fn check_server(&self, spec: &Spec, declared: &Value, settings: &ApiSettings) -> Result<()> {
        let own = declared["servers"][0]["url"].as_str().or(self.path_item["servers"][0]["url"].as_str());
        let shared = spec.root["servers"].as_array().map_or(&[][..], Vec::as_slice);
        let is_chosen = |url: &str| {
            settings.url.as_ref().is_some_and(|own| own.as_str().trim_end_matches('/') == url.trim_end_matches('/'))
        };
        match own {
            Some(url) if !shared.is_empty() && shared.iter().all(|server| server["url"] != url) && !is_chosen(url) => {
                Err(Error::invalid(format!("it has a server of its own, {url}"))
                    .hint("to offer it, declare another connector with that `url`, and list it in its `tools`"))
            }
            _ => Ok(()),
        }
    }

    /// An operation's own parameter replaces that of its path.
    fn declared_parameters<'a>(&'a self, spec: &'a Spec, declared: &'a Value) -> Result<Vec<&'a Value>> {
        let mut parameters: Vec<&Value> = Vec::new();
        for parameter in [self.path_item, declared].into_iter().filter_map(|it| it["parameters"].as_array()).flatten() {
            let parameter = spec.resolve(parameter)?;
            parameters.retain(|other| other["name"] != parameter["name"] || other["in"] != parameter["in"]);
            parameters.push(parameter);
        }
        // A path's parameters keep their names.
        parameters.sort_by_key(|parameter| parameter["in"] != "path");
        Ok(parameters)
    }

    fn description(&self, declared: &Value) -> String {
        let text = |field: &str| declared[field].as_str().or(self.path_item[field].as_str()).map(str::trim);
        let deprecated = (declared["deprecated"] == true).then_some("Deprecated.");
        let mut parts: Vec<_> = [deprecated, text("summary"), text("description")].into_iter().flatten().collect();
        parts.retain(|part| !part.is_empty());
        parts.dedup();
        if parts.is_empty() {
            return format!("{} {}", self.method.to_uppercase(), self.path);
        }
        value::truncate(&parts.join("\n\n"), MAX_DESCRIPTION_BYTES).into_owned()
    }
}

impl Operation {
    pub fn is_read_only(&self) -> bool {
        self.method == Method::GET || self.method == Method::HEAD
    }

    pub fn annotations(&self) -> Map {
        Map::from_iter([("readOnlyHint".to_owned(), self.is_read_only().into())])
    }
}

impl Spec {
    /// Returns the connector's `url`, or else the spec's first server.
    pub fn base_url(&self, settings: &ApiSettings) -> Result<Url> {
        if let Some(url) = &settings.url {
            return Ok(url.clone());
        }
        let server = &self.root["servers"][0];
        let default_of = |found: &regex::Captures| value::text(&server["variables"][&found[1]]["default"]).into_owned();
        let text = PLACEHOLDER.replace_all(server["url"].as_str().unwrap_or("/"), default_of);
        let url = Url::options().base_url(self.url.as_ref()).parse(&text).ok();
        let problem = match url.filter(|url| matches!(url.scheme(), "http" | "https")) {
            // Whoever can change a download must not choose where the credentials go.
            Some(url) if self.url.as_ref().is_some_and(|own| own.origin() != url.origin()) => {
                "names a server at another site"
            }
            Some(url) => return Ok(url),
            None => "names no server",
        };
        Err(Error::invalid(format!("its `spec` {problem}")).hint("give the connector a `url`"))
    }
}

/// Returns `None` for a parameter that is not the caller's to set.
fn build_parameter<'a>(
    declared: &'a Value,
    path: &str,
    settings: &ApiSettings,
    converter: &mut SchemaConverter<'a>,
) -> Result<Option<(Parameter, Value)>> {
    let name = declared["name"].as_str().ok_or_else(|| Error::invalid("a parameter has no name"))?;
    let location = ParameterLocation::parse(&declared["in"])?;
    let is_set_header = |header: &str| settings.headers.keys().any(|set| set.eq_ignore_ascii_case(header));
    let is_left_out = match location {
        ParameterLocation::Path => !path.contains(&format!("{{{name}}}")),
        ParameterLocation::Query => settings.query.contains_key(name),
        ParameterLocation::Header => {
            is_set_header(name) || RESERVED_HEADERS.split(' ').any(|it| it.eq_ignore_ascii_case(name))
        }
        ParameterLocation::Cookie => is_set_header("cookie"),
    };
    if is_left_out {
        return Ok(None);
    }
    let (style, schema) = match declared["content"].as_object().and_then(|content| content.values().next()) {
        Some(media) => (Style::JSON, &media["schema"]),
        None => (Style::of(declared, location)?, &declared["schema"]),
    };
    let mut schema = converter.convert(schema)?;
    let description = declared["description"].as_str().or(declared["schema"]["description"].as_str());
    describe(&mut schema, &json!({ "description": description, "default": declared["schema"]["default"] }));
    Ok(Some((Parameter { name: name.to_owned(), argument: name.to_owned(), location, style }, schema)))
}

fn check_path(path: &str, parameters: &[Parameter]) -> Result<()> {
    let is_declared =
        |name: &str| parameters.iter().any(|it| it.location == ParameterLocation::Path && it.name == name);
    match PLACEHOLDER.captures_iter(path).find(|found| !is_declared(&found[1])) {
        Some(found) => Err(Error::invalid(format!("it declares no parameter for `{}` in its path", &found[0]))),
        None => Ok(()),
    }
}

/// Returns the media type to ask for, which is JSON if the operation has it.
fn accepted_type(spec: &Spec, declared: &Value) -> Option<String> {
    let successes = declared["responses"].as_object()?.iter().filter(|(status, _)| status.starts_with('2'));
    let contents = successes.filter_map(|(_, response)| spec.resolve(response).ok()?["content"].as_object());
    let json_type = contents.flat_map(Map::keys).find(|media_type| is_json(media_type) && !media_type.contains('*'))?;
    Some(format!("{json_type}, */*;q=0.5"))
}

#[derive(Default)]
struct Arguments {
    properties: Map,
    required: Vec<String>,
}

impl Arguments {
    fn add(&mut self, name: &str, schema: Value, is_required: bool) {
        self.properties.insert(name.to_owned(), schema);
        self.required.extend(is_required.then(|| name.to_owned()));
    }

    fn into_schema(self, definitions: Map) -> Result<Arc<Schema>> {
        let mut schema = json!({ "type": "object", "required": self.required, "additionalProperties": false });
        schema["properties"] = self.properties.into();
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        Schema::from_server(schema)
    }
}
