//! The `flow` declaration.

use std::fmt::Display;
use std::num::NonZeroU32;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::Deserialize;

use super::builder::DefinitionsBuilder;
use super::fields::Fields;
use super::guard::read_restricted;
use super::tool::{read_params, read_timeout};
use super::uses::{DeclaredUses, read_script_uses};
use crate::clock;
use crate::domain::{Flow, Schedule};
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::script::ScriptFunction;
use crate::value::json;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Webhook {
    secret: String,
}

impl DefinitionsBuilder<'_> {
    pub(super) fn add_flow(&mut self, name: String, fields: &mut Fields, body: Arc<ScriptFunction>) {
        fields.require("run", "give it a function that takes the arguments and `job`");
        fields.take_function("run");
        let description = self.read_expected_description(fields);
        let restricted = read_restricted(fields, self.source_path.permission());
        let DeclaredUses { uses, disabled } = read_script_uses(fields, self.environment, !restricted.is_empty());
        let webhook = fields.optional::<Webhook>("webhook").map(|webhook| webhook.secret);
        let schedule = read_schedule(fields);
        let params = match read_params(fields) {
            Some(params) => params,
            // A webhook's flow that declares no parameters gets the whole payload.
            None if webhook.is_some() => Schema::new(json!({ "type": "object" })),
            None => Schema::empty(),
        };
        if schedule.is_some()
            && let Some((required, _)) = params.properties().find(|(name, _)| params.requires(name))
        {
            let message = format!("a scheduled run has no arguments, so `{required}` must be optional");
            fields.reject("schedule", Error::invalid(message));
        }
        self.definitions.flows.push(Arc::new(Flow {
            name,
            source: self.source(fields),
            description: description.unwrap_or_default(),
            params,
            uses: uses.unwrap_or_default(),
            restricted,
            schedule,
            run_as: fields.optional("run_as"),
            webhook,
            concurrency: fields.optional::<NonZeroU32>("concurrency").map(u32::from),
            timeout: read_timeout(fields, "timeout"),
            body,
            disabled,
        }));
    }
}

fn read_schedule(fields: &mut Fields) -> Option<Schedule> {
    let zone = fields.parse("timezone", |name: String| clock::zone(&name)).unwrap_or(TimeZone::UTC);
    fields.parse("schedule", |text: String| parse_schedule(&text, zone))
}

/// Accepts five cron fields, or a shorthand such as `@daily`.
fn parse_schedule(text: &str, zone: TimeZone) -> Result<Schedule> {
    let field_count = text.split_whitespace().count();
    if field_count != 5 && !text.starts_with('@') {
        return Err(invalid_cron(text, format_args!("it has {field_count} fields")));
    }
    let cron = Schedule::parse_cron(text).map_err(|reason| invalid_cron(text, reason))?;
    let schedule = Schedule { cron, text: text.to_owned(), zone };
    if schedule.next_after(clock::now()).is_none() {
        return Err(invalid_cron(text, "no date matches it"));
    }
    Ok(schedule)
}

fn invalid_cron(text: &str, reason: impl Display) -> Error {
    Error::invalid(format!("{text:?} is not a cron expression: {reason}"))
        .hint("it has five fields, minute hour day month weekday, as in \"30 2 * * 1-5\"")
}
