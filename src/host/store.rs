//! `ctx.store`: a persistent key-value store that the hub's scripts share.

use serde::Deserialize;
use serde_json::Number;

use super::{Ctx, Table};
use crate::clock;
use crate::domain::{Effect, Fakes, Impact, LocalEffect};
use crate::error::Result;
use crate::value::{self, HumanDuration, Value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SetOptions {
    expires: Option<HumanDuration>,
}

pub fn register(table: &mut Table) {
    table.class(
        "SetOptions",
        &[("expires?: Duration", "The value is forgotten after this long. `add` keeps that time.")],
    );
    table.read_only(
        "ctx.store.get(key: string): any",
        "A stored value, or null. The hub's scripts share one store.",
        |ctx, (key,): (String,)| async move { ctx.services.store.value(&key, &ctx.call.context.mask) },
    );
    table.effect(
        "ctx.store.set(key: string, value: any, options?: SetOptions)",
        "Stores a value. A value that contains a secret is encrypted.",
        set,
    );
    table.effect("ctx.store.delete(key: string)", "Forgets a value.", |ctx, (key,)| set(ctx, (key, Value::Null, None)));
    table.effect(
        "ctx.store.add(key: string, amount?: number): number",
        "Atomically adds `amount`, or 1, and gives the sum.",
        add,
    );
    table.read_only(
        "ctx.store.keys(prefix?: string): string[]",
        "The keys that begin with `prefix`, in order.",
        |ctx, (prefix,): (Option<String>,)| async move {
            Ok(ctx.services.store.value_keys(&prefix.unwrap_or_default())?.into())
        },
    );
}

fn set(ctx: Ctx, (key, value, options): (String, Value, Option<SetOptions>)) -> Result<impl Effect<Output = Value>> {
    ctx.call.context.hub.limits().check_result(&value)?;
    let verb = if value.is_null() { "delete" } else { "set" };
    let impact = Impact::Change(format!("{verb} \"{key}\" in the store"));
    let work = async move {
        let expires = options.and_then(|options| options.expires).map(|lifetime| clock::from_now(lifetime.0));
        ctx.services.store.set_value(&key, &value, expires, &ctx.call.context)?;
        Ok(Value::Null)
    };
    Ok(LocalEffect { impact, dry_run_result: Value::Null, work })
}

fn add(ctx: Ctx, (key, amount): (String, Option<Number>)) -> Result<IncrementEffect> {
    Ok(IncrementEffect { ctx, key, amount: amount.unwrap_or(1.into()) })
}

/// This is not a `LocalEffect`, because its result in a dry run depends on the stored value.
struct IncrementEffect {
    ctx: Ctx,
    key: String,
    amount: Number,
}

impl Effect for IncrementEffect {
    type Output = Value;

    fn impact(&self) -> Impact {
        Impact::Change(format!("add {} to \"{}\" in the store", self.amount, self.key))
    }

    /// Returns the sum that would have been stored.
    fn dry_run(self) -> Result<Value> {
        let stored = self.ctx.services.store.value(&self.key, &self.ctx.call.context.mask)?;
        let sum = stored.as_f64().unwrap_or_default() + self.amount.as_f64().unwrap_or_default();
        Ok(value::number(sum).unwrap_or_default())
    }

    /// A test has a separate store, so this needs no fake.
    async fn fake(self, _: &Fakes) -> Result<Value> {
        self.run().await
    }

    async fn run(self) -> Result<Value> {
        self.ctx.services.store.add_to_value(&self.key, &self.amount, &self.ctx.call.context)
    }
}
