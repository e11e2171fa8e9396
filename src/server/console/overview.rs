//! `/`: the live version, reloads, connectors, and use over time.

use axum::extract::Query;

use super::form::FormFields;
use super::page::PageResult;
use super::user::ConsoleUser;
use crate::clock;
use crate::domain::Service;
use crate::error::Result;
use crate::messaging;
use crate::store::{CallCount, PERIODS};
use crate::value::{self, Value, json};

/// The name and the bars' unit of each range, in the order of `PERIODS`.
const RANGES: [(&str, &str); 3] = [("hour", "minute"), ("day", "hour"), ("month", "day (UTC)")];
const SHOWN_RELOADS: usize = 8;

pub async fn show(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let snapshot = user.hub.snapshot_for(&user.caller);
    let reloads = json!(user.hub.reloads());
    let range = RANGES.iter().position(|(name, _)| *name == query.get("range")).unwrap_or(0);
    let mut values = json!({
        "description": snapshot.catalog().settings.description,
        "live": { "version": reloads[0]["version"], "time": reloads[0]["time"] },
        "tools": snapshot.list(&user.caller).len(),
        "connectors": super::connectors::visible(&user),
        "ranges": RANGES.map(|(name, _)| name),
        "plot": crate::process::blocking(|| plot(&user, range))?,
    });
    // A load error quotes its file, which may be a restricted one.
    if user.permissions().is_admin() {
        values["services"] = snapshot
            .catalog()
            .settings
            .messaging
            .keys()
            .map(|service| service_view(&user, *service))
            .collect::<Result<_>>()?;
        values["load_errors"] = reloads[0]["errors"].clone();
        values["reloads"] = reload_views(value::items(&reloads));
        values["warnings"] = user.hub.diagnostics().errors.iter().map(|error| user.explain(error)).collect();
    }
    user.render("overview", values)
}

fn service_view(user: &ConsoleUser, service: Service) -> Result<Value> {
    let (state, error) = match messaging::status(&user.hub, service)? {
        Some(Ok(_)) => ("up", None),
        Some(Err(error)) => ("error", Some(user.explain(&error))),
        None => ("starting", None),
    };
    Ok(json!({ "name": service.name(), "key": service.key(), "state": state, "error": error }))
}

/// A reload has failed only for the files whose errors are new in it.
fn reload_views(reloads: &[Value]) -> Value {
    let view = |(index, reload): (usize, &Value)| {
        let earlier = reloads.get(index + 1).map_or(&[][..], |earlier| value::items(&earlier["errors"]));
        let new_errors = value::items(&reload["errors"]).iter().filter(|error| !earlier.contains(error));
        let mut view = reload.clone();
        view["broken"] = new_errors.map(|error| error["file"].clone()).collect();
        view["is_start"] = (index + 1 == reloads.len()).into();
        view
    };
    reloads.iter().enumerate().take(SHOWN_RELOADS).map(view).collect()
}

fn plot(user: &ConsoleUser, range: usize) -> Result<Value> {
    let ((name, unit), (period, bar_count)) = (RANGES[range], PERIODS[range]);
    let since = (clock::now() / period + 1 - bar_count) * period;
    let (store, caller) = (user.hub.store(), user.permissions().visible_name());
    let counts = store.call_counts(caller, period, since)?;
    let tokens = store.tokens_by_period(caller, period, since)?;
    let bar =
        |start: i64, value: f64| json!({ "x": (start - since) / period, "time": clock::format(start), "value": value });
    let series = |value_of: fn(&CallCount) -> f64| {
        counts
            .iter()
            .filter(|count| value_of(count) > 0.0)
            .map(|count| bar(count.start, value_of(count)))
            .collect::<Value>()
    };
    let calls: i64 = counts.iter().map(|count| count.calls).sum();
    Ok(json!({
        "range": name,
        "unit": unit,
        "bar_count": bar_count,
        "since": clock::format(since),
        "calls": calls,
        "errors": counts.iter().map(|count| count.errors).sum::<i64>(),
        "mean_ms": counts.iter().map(|count| count.total_ms).sum::<f64>() / calls.max(1) as f64,
        "series": {
            "calls": series(|count| count.calls as f64),
            "errors": series(|count| count.errors as f64),
            "time": series(|count| count.total_ms / count.calls.max(1) as f64),
            "tokens": tokens.iter().filter(|(_, count)| *count > 0).map(|(start, count)| bar(*start, *count as f64)).collect::<Value>(),
        },
    }))
}
