//! A connector's fields, from `mcp` in a script or from an entry of another client's file.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::declare::{self, Declaring};
use super::fields::Fields;
use super::uses;
use crate::domain::{
    Allowlist, Audience, Condition, Connector, Guard, OAuthClient, Origin, Protocol, RemoteAccess, Tool, Transport,
};
use crate::error::{Error, Result};
use crate::value::{self, List, Map, Value};

impl Declaring<'_> {
    /// `spoilt` gives the mistake, if there is one, for which the connector is declared but disabled.
    pub fn connector(
        &mut self,
        name: &str,
        fields: &mut Fields,
        when: Option<Arc<dyn Condition>>,
        spoilt: impl FnOnce(&mut Self, &mut Fields) -> Option<Error>,
    ) {
        let name = Connector::sanitize_name(name);
        let guard = Guard {
            restricted: uses::restricted(fields, self.site.permission()),
            approval: uses::approval(fields, when),
        };
        let mut reader =
            Reader { file: self, restricted: !guard.restricted.is_empty(), secrets: Vec::new(), unset: None };
        let transport = reader.transport(fields);
        let Reader { secrets, unset, .. } = reader;

        let only = fields.parsed("tools", |List(globs)| Allowlist::new(globs));
        let relay = fields.parsed("relay", |written: Value| match written {
            Value::Bool(all) => Allowlist::new(all.then(|| "*".to_owned())),
            list => Allowlist::new(value::decode::<List<String>>(list)?.0),
        });
        let (relay, timeout) = (relay.unwrap_or_default(), declare::timeout(fields, "timeout"));
        let per_user = fields.optional("per_user").unwrap_or(false);
        if per_user && matches!(transport, Some(Transport::Stdio { .. })) {
            fields.refuse("per_user", Error::invalid("people can sign in only to a `url`, not to a `command`"));
        }
        let switched_off = (fields.optional("enabled") == Some(false)).then(|| Error::denied("its `enabled` is false"));
        let (origin, source) =
            (Origin::Connector { server: name.clone(), relayed: !relay.entries().is_empty() }, self.source(fields));
        let disabled = spoilt(self, fields).or(switched_off).or(unset).map(|why| why.at(source.location.clone()));
        let transport = transport.filter(|_| disabled.is_none());
        let placeholder = Tool {
            guard,
            timeout,
            disabled,
            audience: if per_user { Audience::Person } else { Audience::Anyone },
            ..Tool::new(format!("{}{name}", Connector::PREFIX), self.site.scope(), source, origin)
        };
        self.definitions.connectors.push(Arc::new(Connector {
            name,
            placeholder: Arc::new(placeholder),
            transport,
            only,
            relay,
            secrets,
            per_user,
        }));
    }
}

struct Reader<'a, 'f> {
    file: &'a Declaring<'f>,
    restricted: bool,
    secrets: Vec<String>,
    /// The first variable that was needed and is not set.
    unset: Option<Error>,
}

impl Reader<'_, '_> {
    fn expand(&mut self, text: &str, is_secret: bool) -> String {
        let text = text.replace("${workspaceFolder}", ".").replace("${userHome}", "${HOME}");
        // The home folder and the search path stand in many a harmless result.
        let is_everyday =
            |value: &str| ["HOME", "PATH", "USER"].iter().any(|name| std::env::var(name).is_ok_and(|own| own == value));
        let expanded = self.file.environment.expand(&text, self.restricted, |value| {
            self.secrets.extend((is_secret && !is_everyday(value)).then(|| value.to_owned()))
        });
        expanded.unwrap_or_else(|error| {
            self.unset.get_or_insert(error);
            String::new()
        })
    }

    fn text(&mut self, fields: &mut Fields, name: &'static str) -> Option<String> {
        fields.optional::<String>(name).map(|text| self.expand(&text, false))
    }

    fn secret_table(&mut self, fields: &mut Fields, name: &'static str) -> BTreeMap<String, String> {
        let table = fields.optional::<Map>(name).unwrap_or_default().into_iter().filter(|(_, value)| !value.is_null());
        let expand = |(name, written): (String, Value)| {
            let (written, known) = (value::text(&written), self.secrets.len());
            let expanded = self.expand(&written, true);
            if is_plain_setting(&name, &written, &expanded) {
                self.secrets.truncate(known);
            }
            (name, expanded)
        };
        table.map(expand).collect()
    }

    fn transport(&mut self, fields: &mut Fields) -> Option<Transport> {
        let (command, url, cwd) = (self.text(fields, "command"), self.text(fields, "url"), self.text(fields, "cwd"));
        let args = fields
            .optional::<List<Value>>("args")
            .unwrap_or_default()
            .0
            .iter()
            .map(|word| self.expand(&value::text(word), false))
            .collect();
        let (env, headers) = (self.secret_table(fields, "env"), self.secret_table(fields, "headers"));
        let kind = self.text(fields, "transport").map(|kind| kind.trim().to_lowercase().replace(['-', '_'], ""));
        let mut oauth: OAuthClient = fields.optional("oauth").unwrap_or_default();
        oauth.client_id = oauth.client_id.map(|id| self.expand(&id, false)).filter(|id| !id.is_empty());
        oauth.client_secret =
            oauth.client_secret.map(|secret| self.expand(&secret, true)).filter(|secret| !secret.is_empty());
        let remote = |url: &str, protocol| -> Result<_> {
            let url = url::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            Ok(Transport::Remote {
                url: url.ok_or_else(|| Error::invalid("its `url` does not begin with http:// or https://"))?,
                headers,
                protocol,
                access: RemoteAccess { oauth, ..RemoteAccess::default() },
            })
        };
        let transport = match (command, url, kind.as_deref()) {
            _ if self.unset.is_some() => return None,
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
        transport.map_err(|error| fields.refuse("", error)).ok()
    }
}

/// Such as `APP_ENV=prod`. Masking it would garble every "product". What is in doubt stays a secret.
fn is_plain_setting(name: &str, written: &str, value: &str) -> bool {
    const SECRET_WORDS: &str =
        "AUTH CERT CODE COOKIE CRED DSN HOOK KEY PASS PAT_ PIN PRIV PW SALT SECRET SEED SESSION SIG TOKEN";
    const SETTINGS: &str =
        "DEBUG DIR ENV ENVIRONMENT FORMAT HOST LANG LEVEL LOCALE MODE PORT REGION STAGE TIMEOUT TZ VERSION";
    let (name, names) = (name.to_uppercase(), format!("{name}_{written}").to_uppercase().replace('}', "_"));
    let is_word = value.len() <= 12 && value.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_named_as_one = SETTINGS.split(' ').any(|last| name.rsplit(['_', '-']).next() == Some(last));
    !SECRET_WORDS.split(' ').any(|word| names.contains(word))
        && (is_word || (is_named_as_one && !value.contains(['@', '?', '='])))
}
