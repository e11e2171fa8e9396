//! The fields that say how to reach a connector's server.

use std::collections::BTreeMap;

use url::Url;

use super::fields::Fields;
use crate::domain::{
    Allowlist, ApiSettings, ClientCredentials, Environment, OAuthClient, Protocol, RemoteAccess, SpecLocation,
    Transport,
};
use crate::error::{Error, Result};
use crate::secrets::is_plain_setting;
use crate::value::{self, List, Map, OneOrMany, Value};

/// Reads the fields that say how to reach a server, and expands the variables in them.
pub(super) struct TransportReader<'a> {
    environment: &'a Environment,
    /// A restricted connector also sees the variables in `restricted/.env`.
    is_restricted: bool,
    /// The values of variables that must be masked.
    pub secrets: Vec<String>,
    /// The error for the first variable that was needed and is not set.
    pub unset_variable: Option<Error>,
}

impl<'a> TransportReader<'a> {
    pub fn new(environment: &'a Environment, is_restricted: bool) -> Self {
        Self { environment, is_restricted, secrets: Vec::new(), unset_variable: None }
    }

    /// Returns `None` if a variable is unset or the fields are invalid.
    pub fn read_transport(&mut self, fields: &mut Fields) -> Option<Transport> {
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

    /// If a variable is unset, the settings lack what depends on it. They have no lists of tools yet.
    pub fn read_api_settings(&mut self, fields: &mut Fields) -> Option<ApiSettings> {
        fields.require("spec", "give it the path of an OpenAPI file, from the hub's root, or its URL");
        let spec = self.read_string(fields, "spec").filter(|_| self.unset_variable.is_none());
        let url = self.read_string(fields, "url");
        let headers = self.read_secret_table(fields, "headers");
        let query = self.read_secret_table(fields, "query");
        let auth = fields.optional("auth").map(|client: ClientCredentials| ClientCredentials {
            token_url: self.expand(&client.token_url, false),
            client_id: self.expand(&client.client_id, false),
            client_secret: self.expand(&client.client_secret, true),
            scopes: OneOrMany(client.scopes.0.iter().map(|scope| self.expand(scope, false)).collect()),
            params: client.params.into_iter().map(|(name, value)| (name, self.expand(&value, false))).collect(),
        });

        let is_complete = self.unset_variable.is_none();
        let url =
            url.filter(|_| is_complete).and_then(|url| fields.ok_or_reject(Fields::WHOLE_TABLE, parse_http_url(&url)));
        if auth.as_ref().is_some_and(|client| is_complete && parse_http_url(&client.token_url).is_err()) {
            fields.reject("auth", Error::invalid("its `token_url` does not begin with http:// or https://"));
        }
        let spec = spec?;
        let spec = parse_http_url(&spec).map_or_else(|_| SpecLocation::File(spec.into()), SpecLocation::Url);
        Some(ApiSettings { spec, url, headers, query, auth, only: None, excluded: Allowlist::default() })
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
