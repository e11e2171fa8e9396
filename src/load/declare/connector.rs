//! A connector's fields, from `mcp` or `openapi` in a script, or from an entry in another client's configuration file.

use std::sync::Arc;

use super::builder::DefinitionsBuilder;
use super::fields::Fields;
use super::guard::read_guard;
use super::tool::read_timeout;
use super::transport::TransportReader;
use crate::domain::{
    Allowlist, ApiSettings, Audience, Condition, Connector, DefinitionSource, Guard, Origin, Tool, Transport,
};
use crate::error::{Error, Result};
use crate::value::{self, List, Value};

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
        let source = self.source(fields);
        let guard = read_guard(fields, self.source_path.permission(), approval_condition);
        let mut reader = TransportReader::new(self.environment, !guard.restricted.is_empty());
        let transport = reader.read_transport(fields);
        let (mut connector, disabled) = self.read_common_fields(name, fields, source, guard, reader);

        connector.relays_prompts = fields.optional("prompts").unwrap_or(false);
        connector.relays_resources = fields.optional("resources").unwrap_or(false);
        connector.per_user = fields.optional("per_user").unwrap_or(false);
        if connector.per_user {
            Arc::make_mut(&mut connector.placeholder).audience = Audience::Person;
            if matches!(transport, Some(Transport::Stdio { .. })) {
                fields.reject("per_user", Error::invalid("people can sign in only to a `url`, not to a `command`"));
            }
        }
        let disabled = check_fields(self, fields).or(disabled);
        self.push_connector(Connector { transport, ..connector }, disabled);
    }

    pub fn add_api_connector(&mut self, name: &str, fields: &mut Fields, approval_condition: Arc<dyn Condition>) {
        let source = self.source(fields);
        let guard = read_guard(fields, self.source_path.permission(), Some(approval_condition));
        let mut reader = TransportReader::new(self.environment, !guard.restricted.is_empty());
        let api = reader.read_api_settings(fields);
        let (connector, disabled) = self.read_common_fields(name, fields, source, guard, reader);
        let with_lists =
            |api| ApiSettings { only: connector.only.clone(), excluded: connector.excluded.clone(), ..api };
        let api = api.map(with_lists).map(Arc::new);
        self.push_connector(Connector { transport: api.clone().map(Transport::OpenApi), api, ..connector }, disabled);
    }

    /// Returns the connector without a transport, and the reason why it is disabled.
    fn read_common_fields(
        &self,
        name: &str,
        fields: &mut Fields,
        source: DefinitionSource,
        guard: Guard,
        reader: TransportReader,
    ) -> (Connector, Option<Error>) {
        let name = Connector::sanitize_name(name);
        let only = fields.parse("tools", |List(globs)| Allowlist::new(globs));
        let excluded = fields.parse("disabled_tools", |List(globs)| Allowlist::new(globs)).unwrap_or_default();
        let relay = fields.parse("relay", parse_relay).unwrap_or_default();
        let uses_prefix = fields.optional("prefix").unwrap_or(true);
        let timeout = read_timeout(fields, "timeout");
        let is_enabled = fields.optional("enabled").unwrap_or(true);

        let origin = Origin::Connector { server: name.clone(), relayed: !relay.entries().is_empty() };
        let tool = Tool::new(format!("{}{name}", Connector::PREFIX), self.source_path.scope(), source, origin);
        let connector = Connector {
            name,
            placeholder: Arc::new(Tool { guard, timeout, ..tool }),
            transport: None,
            api: None,
            only,
            excluded,
            relay,
            relays_prompts: false,
            relays_resources: false,
            uses_prefix,
            secrets: reader.secrets,
            per_user: false,
        };
        (connector, if is_enabled { reader.unset_variable } else { Some(Error::denied("its `enabled` is false")) })
    }

    fn push_connector(&mut self, mut connector: Connector, disabled: Option<Error>) {
        if let Some(reason) = disabled {
            let placeholder = Arc::make_mut(&mut connector.placeholder);
            placeholder.disabled = Some(reason.at(placeholder.source.location.clone()));
            connector.transport = None;
        }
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
