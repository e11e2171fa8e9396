//! `/`: the live version, reloads, connectors and the last hour's calls.

use super::page::PageResult;
use super::user::ConsoleUser;
use crate::clock;
use crate::error::Result;
use crate::value::{Value, json};

const PLOT_MINUTES: i64 = 60;
const MS_PER_MINUTE: i64 = 60_000;

pub async fn show(user: ConsoleUser) -> PageResult {
    let snapshot = user.hub.snapshot_for(&user.caller);
    let reloads = json!(user.hub.reloads());
    let mut values = json!({
        "description": snapshot.catalog().settings.description,
        "live": { "version": reloads[0]["version"], "time": reloads[0]["time"] },
        "tools": snapshot.list(&user.caller).len(),
        "connectors": super::connectors::visible(&user),
        "plot": crate::process::blocking(|| plot(&user))?,
    });
    // A load error quotes its file, which may be a restricted one.
    if user.permissions().is_admin() {
        values["reloads"] = reloads;
        values["warnings"] = user.hub.diagnostics().errors.iter().map(ToString::to_string).collect();
    }
    user.render("overview", values)
}

fn plot(user: &ConsoleUser) -> Result<Value> {
    let first_minute = clock::now() / MS_PER_MINUTE + 1 - PLOT_MINUTES;
    let minutes = user.hub.store().calls_by_minute(user.permissions().visible_name(), first_minute * MS_PER_MINUTE)?;
    let calls: u32 = minutes.iter().map(|stats| stats.calls).sum();
    let errors: u32 = minutes.iter().map(|stats| stats.errors).sum();
    let total_ms: f64 = minutes.iter().map(|stats| f64::from(stats.calls) * stats.mean_ms).sum();
    let columns = minutes.iter().map(|stats| {
        json!({ "x": stats.minute - first_minute, "calls": stats.calls, "errors": stats.errors, "ms": stats.mean_ms })
    });
    Ok(json!({
        "minutes": columns.collect::<Value>(),
        "calls": calls,
        "errors": errors,
        "mean_ms": total_ms / f64::from(calls.max(1)),
        "most_calls": minutes.iter().map(|stats| stats.calls).max().unwrap_or(1),
        "most_ms": minutes.iter().map(|stats| stats.mean_ms).fold(1.0, f64::max),
    }))
}
