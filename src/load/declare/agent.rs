//! The `agent` and `team` declarations.

use std::num::NonZeroU32;
use std::sync::Arc;

use super::builder::DefinitionsBuilder;
use super::fields::Fields;
use super::guard::read_restricted;
use crate::domain::{Agent, Allowlist, Team};
use crate::value::List;

impl DefinitionsBuilder<'_> {
    pub fn add_agent(&mut self, name: String, fields: &mut Fields, has_all_connectors: bool) {
        let agent = Agent {
            name,
            source: self.source(fields),
            description: fields.optional("description"),
            model: self.read_model(fields),
            max_turns: fields.optional::<NonZeroU32>("max_turns").map_or(Agent::DEFAULT_MAX_TURNS, u32::from),
            instructions: fields.optional("instructions"),
            tools: fields.parse("tools", |List(entries)| Allowlist::new(entries)),
            has_all_connectors,
            agents: fields.list("agents").unwrap_or_default(),
            flows: fields.list("flows").unwrap_or_default(),
            restricted: read_restricted(fields, self.source_path.permission()),
        };
        self.definitions.agents.push(Arc::new(agent));
    }

    pub fn add_team(&mut self, name: String, fields: &mut Fields) {
        let team = Team {
            name,
            source: self.source(fields),
            description: fields.optional("description"),
            instructions: fields.optional("instructions"),
            lead: fields.optional("lead"),
            members: fields.list("members").unwrap_or_default(),
            restricted: read_restricted(fields, self.source_path.permission()),
        };
        self.definitions.teams.push(Arc::new(team));
    }
}
