//! A connector's fields, from `mcp` in a script or from an entry in another client's configuration file.

use std::collections::BTreeMap;
use std::sync::Arc;

use url::Url;

use super::builder::DefinitionsBuilder;
use super::fields::Fields;
use super::guard::read_guard;
use super::tool::read_timeout;
use crate::domain::{
    Allowlist, Audience, Condition, Connector, Environment, OAuthClient, Origin, Protocol, RemoteAccess, Tool,
    Transport,
};
use crate::error::{Error, Result};
use crate::secrets::is_plain_setting;
use crate::value::{self, List, Map, Value};

impl DefinitionsBuilder<'_> {
    /// `check_fields` runs after every field has been read. If it returns an error, the connector is still added, but
    /// is disabled for that reason.
    pub fn add_connector(
        &mut self,
        name: &str,
        fields: &mut Fields,
        approval_condition: Option<Arc<dyn Condition>>,
        check_fields: impl FnOnce(&mut Self, &mut Fields) -> Option<Error>,
    ) {
        let name = Connector::sanitize_name(name);
        let guard = read_guard(fields, self.source_path.permission(), approval_condition);
        let mut reader = TransportReader::new(self.environment, !guard.restricted.is_empty());
        let transport = reader.read_transport(fields);
        let TransportReader { secrets, unset_variable, .. } = reader;

        let only = fields.parse("tools", |List(globs)| Allowlist::new(globs));
        let excluded = fields.parse("disabled_tools", |List(globs)| Allowlist::new(globs)).unwrap_or_default();
        let relay = fields.parse("relay", parse_relay).unwrap_or_default();
        let relays_prompts = fields.optional("prompts").unwrap_or(false);
        let relays_resources = fields.optional("resources").unwrap_or(false);
        let uses_prefix = fields.optional("prefix").unwrap_or(true);
        let timeout = read_timeout(fields, "timeout");
        let per_user = fields.optional("per_user").unwrap_or(false);
        if per_user && matches!(transport, Some(Transport::Stdio { .. })) {
            fields.reject("per_user", Error::invalid("people can sign in only to a `url`, not to a `command`"));
        }
        let is_enabled = fields.optional("enabled").unwrap_or(true);

        let source = self.source(fields);
        let disabled = match check_fields(self, fields) {
            Some(error) => Some(error),
            None if !is_enabled => Some(Error::denied("its `enabled` is false")),
            None => unset_variable,
        };
        let transport = if disabled.is_some() { None } else { transport };
        let origin = Origin::Connector { server: name.clone(), relayed: !relay.entries().is_empty() };
        let placeholder = Tool {
            guard,
            timeout,
            disabled: disabled.map(|reason| reason.at(source.location.clone())),
            audience: if per_user { Audience::Person } else { Audience::Anyone },
            ..Tool::new(format!("{}{name}", Connector::PREFIX), self.source_path.scope(), source, origin)
        };
        let connector = Connector {
            name,
            placeholder: Arc::new(placeholder),
            transport,
            only,
            excluded,
            relay,
            relays_prompts,
            relays_resources,
            uses_prefix,
            secrets,
            per_user,
        };
        self.definitions.connectors.push(Arc::new(connector));
    }
}

/// `relay` is a list of tools, or a boolean for all or none of them.
fn parse_relay(declared: Value) -> Result<Allowlist> {
    let globs = match declared {
        Value::Bool(true) => vec!["*".to_owned()],
        Value::Bool(false) => Vec::new(),
        list => value::decode::<List<String>>(list)?.0,
    };
    Allowlist::new(globs)
}

/// Reads the fields that say how to reach a server, and expands the variables in them.
struct TransportReader<'a> {
    environment: &'a Environment,
    /// A restricted connector also sees the variables in `restricted/.env`.
    is_restricted: bool,
    /// The values of variables that must be masked.
    secrets: Vec<String>,
    /// The error for the first variable that was needed and is not set.
    unset_variable: Option<Error>,
}

impl<'a> TransportReader<'a> {
    fn new(environment: &'a Environment, is_restricted: bool) -> Self {
        Self { environment, is_restricted, secrets: Vec::new(), unset_variable: None }
    }

    /// Returns `None` if a variable is unset or the fields are invalid.
    fn read_transport(&mut self, fields: &mut Fields) -> Option<Transport> {
        let command = self.read_string(fields, "command");
        let url = self.read_string(fields, "url");
        let cwd = self.read_string(fields, "cwd");
        let args = self.read_args(fields);
        let env = self.read_secret_table(fields, "env");
        let headers = self.read_secret_table(fields, "headers");
        let kind = self.read_string(fields, "transport").map(|kind| kind.trim().to_lowercase().replace(['-', '_'], ""));
        let oauth = self.read_oauth_client(fields);
        if self.unset_variable.is_some() {
            return None;
        }

        let remote = |url: &str, protocol| -> Result<Transport> {
            let access = RemoteAccess { oauth, ..RemoteAccess::default() };
            Ok(Transport::Remote { url: parse_http_url(url)?, headers, protocol, access })
        };
        let transport = match (command, url, kind.as_deref()) {
            (Some(command), None, None | Some("stdio")) => {
                Ok(Transport::Stdio { command, args, env, cwd: cwd.unwrap_or_default().into() })
            }
            (None, Some(url), None) => remote(&url, Protocol::Either),
            (None, Some(url), Some("sse")) => remote(&url, Protocol::Sse),
            (None, Some(url), Some("http" | "streamablehttp")) => remote(&url, Protocol::StreamableHttp),
            (Some(_), Some(_), _) | (None, None, _) => Err(Error::invalid("it needs either a `command` or a `url`")),
            _ => Err(Error::invalid(
                "its `transport` is `stdio` for a `command`, and `http`, `streamable-http` or `sse` for a `url`",
            )),
        };
        fields.ok_or_reject(Fields::WHOLE_TABLE, transport)
    }

    fn read_string(&mut self, fields: &mut Fields, name: &'static str) -> Option<String> {
        let text: String = fields.optional(name)?;
        Some(self.expand(&text, false))
    }

    fn read_args(&mut self, fields: &mut Fields) -> Vec<String> {
        let List(args) = fields.optional::<List<Value>>("args").unwrap_or_default();
        args.iter().map(|arg| self.expand(&value::text(arg), false)).collect()
    }

    /// Reads a table in which the values of variables are secrets, unless an entry is clearly a plain setting.
    fn read_secret_table(&mut self, fields: &mut Fields, name: &'static str) -> BTreeMap<String, String> {
        let mut table = BTreeMap::new();
        for (key, declared) in fields.optional::<Map>(name).unwrap_or_default() {
            if declared.is_null() {
                continue;
            }
            let template = value::text(&declared);
            let secrets_before = self.secrets.len();
            let expanded = self.expand(&template, true);
            if is_plain_setting(&key, &template, &expanded) {
                self.secrets.truncate(secrets_before);
            }
            table.insert(key, expanded);
        }
        table
    }

    fn read_oauth_client(&mut self, fields: &mut Fields) -> OAuthClient {
        let mut client: OAuthClient = fields.optional("oauth").unwrap_or_default();
        client.client_id = client.client_id.map(|id| self.expand(&id, false)).filter(|id| !id.is_empty());
        client.client_secret =
            client.client_secret.map(|secret| self.expand(&secret, true)).filter(|secret| !secret.is_empty());
        client.metadata_url = client.metadata_url.map(|url| self.expand(&url, false));
        client.scopes.0 = client.scopes.0.iter().flat_map(|line| line.split_whitespace()).map(String::from).collect();
        client
    }

    /// If a variable is unset, this records the error and returns an empty string.
    fn expand(&mut self, text: &str, is_secret: bool) -> String {
        let text = text.replace("${workspaceFolder}", ".").replace("${userHome}", "${HOME}");
        let expanded = self.environment.expand(&text, self.is_restricted, |value| {
            if is_secret && !is_home_path_or_user(value) {
                self.secrets.push(value.to_owned());
            }
        });
        match expanded {
            Ok(expanded) => expanded,
            Err(error) => {
                self.unset_variable.get_or_insert(error);
                String::new()
            }
        }
    }
}

fn parse_http_url(text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(Error::invalid("its `url` does not begin with http:// or https://")),
    }
}

/// These values appear in many results that are not secret, so they are never masked.
fn is_home_path_or_user(value: &str) -> bool {
    ["HOME", "PATH", "USER"].iter().any(|name| std::env::var(name).is_ok_and(|inherited| inherited == value))
}
