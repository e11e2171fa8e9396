//! `ctx.store`.

use serde_json::Number;

use super::{Ctx, Table};
use crate::error::Result;
use crate::value::Value;

pub fn register(table: &mut Table) {
    table.effect(
        "ctx.store.get(key: string): any",
        "A lasting value, or null. The hub's scripts share one store.",
        |ctx, (key,): (String,)| async move { ctx.services.store.value(&key, &ctx.call.task.mask) },
    );
    table.effect("ctx.store.set(key: string, value: any)", "Keeps a value. One that holds a secret is encrypted.", set);
    table.effect("ctx.store.delete(key: string)", "Forgets a value.", |ctx, (key,)| set(ctx, (key, Value::Null)));
    table.effect(
        "ctx.store.add(key: string, amount?: number): number",
        "Adds `amount`, or 1, in one step and gives the sum.",
        add,
    );
    table.effect(
        "ctx.store.keys(prefix?: string): string[]",
        "The keys that begin with `prefix`, in order.",
        |ctx, (prefix,): (Option<String>,)| async move {
            Ok(ctx.services.store.value_keys(&prefix.unwrap_or_default())?.into())
        },
    );
}

async fn set(ctx: Ctx, (key, value): (String, Value)) -> Result<Value> {
    ctx.call.task.hub.limits().check_result(&value)?;
    if ctx
        .call
        .may_change(|| format!("{} \"{key}\" in the store", if value.is_null() { "delete" } else { "set" }))
        .await?
    {
        ctx.services.store.set_value(&key, &value, &ctx.call.task.mask)?;
    }
    Ok(Value::Null)
}

async fn add(ctx: Ctx, (key, amount): (String, Option<Number>)) -> Result<Value> {
    let (store, amount) = (&ctx.services.store, amount.unwrap_or(1.into()));
    if ctx.call.may_change(|| format!("add {amount} to \"{key}\" in the store")).await? {
        return store.add_to_value(&key, &amount, &ctx.call.task.mask);
    }
    let sum =
        store.value(&key, &ctx.call.task.mask)?.as_f64().unwrap_or_default() + amount.as_f64().unwrap_or_default();
    Ok(crate::value::number(sum).unwrap_or_default())
}
