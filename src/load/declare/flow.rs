//! The `flow` declaration.

use std::fmt::Display;
use std::num::NonZeroU32;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::builder::DefinitionsBuilder;
use super::fields::Fields;
use super::guard::read_restricted;
use super::tool::{read_params, read_timeout};
use super::uses::{DeclaredUses, read_script_uses};
use crate::clock;
use crate::domain::{Flow, Schedule, Scheme, Verification, Webhook};
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::script::ScriptFunction;
use crate::value::{self, json};

impl DefinitionsBuilder<'_> {
    pub(super) fn add_flow(
        &mut self,
        name: String,
        fields: &mut Fields,
        body: Arc<ScriptFunction>,
        verify: Arc<ScriptFunction>,
    ) {
        let source = self.source(fields);
        fields.require("run", "give it a function that takes the arguments and `job`");
        fields.take_function("run");
        let description = self.read_expected_description(fields);
        let restricted = read_restricted(fields, self.source_path.permission());
        let DeclaredUses { uses, disabled } = read_script_uses(fields, self.environment, !restricted.is_empty());
        let has_trigger = fields.peek("webhook").or(fields.peek("schedule")).is_some();
        let webhook = read_webhook(fields, verify);
        let schedule = read_schedule(fields);
        let callable = fields.optional("callable");
        if callable == Some(false) && !has_trigger {
            fields.reject(
                "callable",
                Error::invalid("nothing could start this flow").hint("give it a `schedule` or a `webhook`"),
            );
        }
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
            source,
            description: description.unwrap_or_default(),
            params,
            uses: uses.unwrap_or_default(),
            restricted,
            schedule,
            run_as: fields.optional("run_as"),
            webhook,
            callable,
            concurrency: fields.optional::<NonZeroU32>("concurrency").map(u32::from),
            timeout: read_timeout(fields, "timeout"),
            body,
            disabled,
        }));
    }
}

fn read_webhook(parent: &mut Fields, verify: Arc<ScriptFunction>) -> Option<Webhook> {
    let mut fields = parent.nested("webhook")?;
    fields.require("secret", "name the variable that has the signing secret");
    let secret = fields.parse("secret", |name: String| {
        if name.starts_with("whsec_") {
            return Err(Error::invalid("this is the secret itself").hint("put it in .env, and name its variable here"));
        }
        Ok(name)
    });
    let scheme: Option<Scheme> = fields.parse("scheme", |name: String| value::decode(name.to_lowercase().into()));
    let has_verify = fields.take_function("verify");
    if has_verify && scheme.is_some() {
        fields.reject("verify", Error::invalid("it takes the place of `scheme`, so give only one of them"));
    }
    parent.finish_nested(fields);
    let verification =
        if has_verify { Verification::Script(verify) } else { Verification::Scheme(scheme.unwrap_or_default()) };
    Some(Webhook { secret: secret?, verification })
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
