//! The `hub` declaration, which contains the hub's settings.

use std::time::Duration;

use serde::Deserialize;

use super::builder::DefinitionsBuilder;
use super::fields::Fields;
use crate::domain::{BrowserSettings, Layout, Limits, Service, ServiceSettings, Settings, Surface};
use crate::error::{Error, Result};
use crate::value::{self, HumanDuration, List, Value};

impl DefinitionsBuilder<'_> {
    pub(super) fn add_settings(&mut self, name: String, fields: &mut Fields) {
        if !Layout::HUB_FILES.contains(&self.source_path.path.as_str()) {
            fields.reject(Fields::WHOLE_TABLE, Error::invalid("it belongs in hub.lua or hub.rhai"));
        }
        let source = self.source(fields);
        let is_incomplete = self.is_incomplete(source.declared());
        let auth = self.read_auth(fields);
        fields.rewrite_strings(|text| self.expand_setting(text));
        let defaults = Settings::default();
        let model = self.read_model(fields);
        self.definitions.settings = Some(Settings {
            browser: fields.parse("browser", BrowserSettings::parse).flatten(),
            connect: fields.parse("connect", parse_connect_link_lifetime).flatten(),
            messaging: Service::ALL
                .into_iter()
                .filter_map(|service| Some((service, read_service(fields, service)?)))
                .collect(),
            code_mode: fields.optional("code_mode").unwrap_or(defaults.code_mode),
            model,
            auth,
            files: fields.optional("files").unwrap_or(defaults.files),
            allow_private: fields.optional("allow_private").unwrap_or(defaults.allow_private),
            name,
            location: Some(fields.location.clone()),
            description: fields.optional("description"),
            agent: fields.optional("agent").filter(|agent: &String| !agent.is_empty()),
            restricted_surfaces: fields
                .optional::<List<Surface>>("restricted_surfaces")
                .map_or(defaults.restricted_surfaces, |list| list.0),
            limits: fields.parse("limits", Limits::validate).unwrap_or(defaults.limits),
            notify: fields.optional("notify").filter(|tool: &String| !tool.is_empty()),
            sandbox: fields.optional("sandbox").unwrap_or(defaults.sandbox),
            built_ins: fields.parse("built_ins", parse_built_ins).flatten(),
            python: fields.optional("python").unwrap_or(defaults.python),
            declared: source.declared,
        });
        if is_incomplete {
            fields.take_errors();
        }
    }
}

/// `true` stands for an empty table.
fn read_service(hub: &mut Fields, service: Service) -> Option<ServiceSettings> {
    if hub.peek(service.key()).is_some_and(Value::is_boolean) {
        return hub.optional::<bool>(service.key())?.then(ServiceSettings::default);
    }
    let mut fields = hub.nested(service.key())?;
    let settings = ServiceSettings {
        agent: fields.optional("agent").filter(|agent: &String| !agent.is_empty()),
        approvals: fields.optional("approvals").unwrap_or(false),
        template: if service == Service::WhatsApp { fields.optional("template") } else { None },
    };
    hub.finish_nested(fields);
    Some(settings)
}

/// `connect` is a boolean, or a table whose `within` is the lifetime. Returns `None` if it is turned off.
fn parse_connect_link_lifetime(declared: Value) -> Result<Option<Duration>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Connect {
        within: HumanDuration,
    }
    match declared {
        Value::Bool(is_enabled) => Ok(is_enabled.then_some(Settings::CONNECT_LINK_LIFETIME)),
        table => value::decode(table).map(|Connect { within }| Some(within.0)),
    }
}

/// `built_ins` is a list of the tools to keep, or a boolean for all or none of them.
fn parse_built_ins(declared: Value) -> Result<Option<Vec<String>>> {
    match declared {
        Value::Bool(keeps_all) => Ok((!keeps_all).then(Vec::new)),
        list => value::decode(list).map(|List(names)| Some(names)),
    }
}
