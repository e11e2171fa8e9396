//! `ctx.signal`.

use super::{Ctx, Table};
use crate::domain::{Effect, Impact, LocalEffect, Uses};
use crate::error::Result;
use crate::store::{Signal, check_signal_key};
use crate::value::Value;

pub fn register(table: &mut Table) {
    table.effect(
        "ctx.signal(key: string, value?: any)",
        "Gives a value to the oldest `job.wait` for a key in `uses.signals`, or keeps it for the next.",
        signal,
    );
}

fn signal(ctx: Ctx, (key, value): (String, Option<Value>)) -> Result<impl Effect<Output = Value>> {
    let value = value.unwrap_or_default();
    check_signal_key(&key, &ctx.call.context.mask)?;
    if !ctx.call.uses.allows_signal(&key) {
        return Err(Uses::refusal(&ctx.call.file, "signals", &key, format_args!("the signal \"{key}\"")));
    }
    ctx.call.context.hub.limits().check_result(&value)?;
    let impact = Impact::Change(format!("send the signal \"{key}\""));
    let work = async move {
        let (call, context) = (Some(&*ctx.call), &ctx.call.context);
        let signal =
            Signal { key: &key, value: &value, caller: &context.caller, mask: &context.mask, call, only_for: None };
        ctx.services.store.send_signal(signal).map(|_| Value::Null)
    };
    Ok(LocalEffect { impact, dry_run_result: Value::Null, work })
}
