//! The fields of `database`.

use std::sync::Arc;

use super::builder::DefinitionsBuilder;
use super::fields::Fields;
use super::guard::read_guard;
use super::tool::read_timeout;
use crate::database::Database;
use crate::domain::{Condition, DefinitionKind, Origin, Tool};
use crate::error::Error;
use crate::schema::Schema;

const DEFAULT_MAX_ROWS: usize = 10_000;
const DEFAULT_MAX_CONNECTIONS: usize = 5;
const MAX_CONNECTIONS: usize = 1000;

impl DefinitionsBuilder<'_> {
    pub fn add_database(&mut self, name: String, fields: &mut Fields, approval_condition: Arc<dyn Condition>) {
        let source = self.source(fields);
        let guard = read_guard(fields, self.source_path.permission(), Some(approval_condition));
        fields.require("url", "give it one such as \"${ORDERS_URL}\", and set that variable in .env");
        let template: String = fields.optional("url").unwrap_or_default();
        let url = self.environment.expand(&template, !guard.restricted.is_empty(), |_| {});
        let url = url.map(|url| url.trim().to_owned());
        let is_read_only = fields.optional("read_only").unwrap_or(false);
        let max_rows = fields.optional("max_rows").unwrap_or(DEFAULT_MAX_ROWS);
        let max_connections = fields.parse("max_connections", |count: usize| match count {
            1..=MAX_CONNECTIONS => Ok(count),
            _ => Err(Error::invalid(format!("it must be from 1 to {MAX_CONNECTIONS}"))),
        });
        let timeout = read_timeout(fields, "timeout");

        let pools = &self.services.databases;
        let pool = url.clone().and_then(|url| pools.get(&url, max_connections.unwrap_or(DEFAULT_MAX_CONNECTIONS)));
        if let Err(error) = &pool {
            self.diagnostics.unusable.push(fields.field_error("url", error.clone()));
        }
        let is_enabled = fields.optional("enabled").unwrap_or(true);
        let origin = Origin::Database { url: url.unwrap_or_default().into() };
        self.definitions.tools.push(Arc::new(Tool {
            description: Some(String::new()),
            params: Some(Schema::any_object()),
            guard,
            timeout,
            disabled: (!is_enabled).then(|| Error::denied("its `enabled` is false").at(source.location.clone())),
            handler: Some(Arc::new(Database { name: name.clone(), pool, is_read_only, max_rows })),
            ..Tool::new(DefinitionKind::Database.qualify(&name), self.source_path.scope(), source, origin)
        }));
    }
}
