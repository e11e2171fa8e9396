//! `/`: the live version, reloads, connectors and the last hour's calls.

use super::page::PageResult;
use super::user::ConsoleUser;
use crate::clock;
use crate::error::Result;
use crate::value::{Value, json};

const MINUTES: i64 = 60;

pub async fn show(user: ConsoleUser) -> PageResult {
    let (hub, snapshot) = (&user.hub, user.hub.snapshot_for(&user.caller));
    let reloads = json!(hub.reloads());
    user.render("overview", json!({
        "description": snapshot.catalog().settings.description,
        "live": { "version": reloads[0]["version"], "time": reloads[0]["time"] },
        "tools": snapshot.list(&user.caller).len(),
        // A mistake quotes its file, which may be a restricted one.
        "reloads": user.permissions().is_admin().then_some(reloads),
        "warnings": user.permissions().is_admin().then(|| hub.diagnostics().faults.iter().map(ToString::to_string).collect::<Vec<_>>()),
        "connectors": super::connectors::visible(&user),
        "plot": crate::process::blocking(|| plot(&user))?,
    }))
}

fn plot(user: &ConsoleUser) -> Result<Value> {
    let first = clock::now() / 60_000 + 1 - MINUTES;
    let minutes = user.hub.store().calls_by_minute(user.permissions().visible_name(), first * 60_000)?;
    let (calls, errors) = minutes.iter().fold((0, 0), |(calls, errors), minute| (calls + minute.1, errors + minute.2));
    let time: f64 = minutes.iter().map(|(_, calls, _, mean)| f64::from(*calls) * mean).sum();
    let column = |(minute, calls, errors, mean): &(i64, u32, u32, f64)| json!({ "x": minute - first, "calls": calls, "errors": errors, "ms": mean });
    Ok(json!({
        "minutes": minutes.iter().map(column).collect::<Value>(),
        "calls": calls,
        "errors": errors,
        "mean_ms": time / f64::from(calls.max(1)),
        "most_calls": minutes.iter().map(|minute| minute.1).max().unwrap_or(1),
        "most_ms": minutes.iter().map(|minute| minute.3).fold(1.0, f64::max),
    }))
}
