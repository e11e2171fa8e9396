//! `/metrics`, in Prometheus's text format.

use std::fmt::{Display, Write};
use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::ServerState;
use super::auth::Bearer;
use crate::clock;
use crate::hub::Hub;
use crate::process::blocking;
use crate::store::Backlog;
use crate::telemetry::{Family, Series};

pub async fn export(State(server): State<Arc<ServerState>>, Bearer(caller): Bearer) -> impl IntoResponse {
    let hub = &server.hub;
    let calls = &hub.metrics().calls;
    let all = calls.series().remove("").unwrap_or_default();
    let mut text = Exposition::default();
    text.family("calls_total", "counter", "Calls that this process has answered, nested ones too.");
    text.counts(&[], "outcome", &all);
    text.family("call_duration_seconds", "histogram", "How long they took.");
    text.histogram(&[], calls.bounds, &all);
    text.family("work_under_way", "gauge", "Outermost calls and runs that are under way.");
    text.sample("", &[], hub.shutdown().in_flight());

    // A name would give away a tool that is hidden from this caller.
    if hub.snapshot().permissions(&caller).is_admin() {
        write_named_work(&mut text, hub);
        // The rest is still worth having while the database is away.
        if let Ok(backlog) = blocking(|| hub.store().backlog()) {
            write_backlog(&mut text, &backlog);
        }
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.text)
}

fn write_named_work(text: &mut Exposition, hub: &Hub) {
    let metrics = hub.metrics();
    text.work("tool", "call", "Calls of each tool.", &metrics.tools);
    text.work("connector", "call", "Calls of each connector's tools.", &metrics.connectors);
    text.work("flow", "run", "Runs that have ended in this process.", &metrics.flows);
    text.work("model", "request", "Requests to each model.", &metrics.models);
    text.family("model_tokens_total", "counter", "Tokens that providers have reported.");
    for (model, series) in metrics.tokens.series() {
        text.counts(&[("model", &model)], "type", &series);
    }

    text.family("connector_up", "gauge", "Whether this process is connected to the connector.");
    let snapshot = hub.snapshot();
    // Several scopes may each have a connector of one name.
    let mut states = std::collections::BTreeMap::new();
    for connector in &snapshot.catalog().connectors {
        if let Some(supervisor) = snapshot.supervisor_of(connector) {
            *states.entry(&connector.name).or_insert(true) &= supervisor.status().state() == "up";
        }
    }
    for (connector, is_up) in states {
        text.sample("", &[("connector", connector)], u8::from(is_up));
    }
}

fn write_backlog(text: &mut Exposition, backlog: &Backlog) {
    text.family("runs_waiting", "gauge", "Runs of the whole hub that wait.");
    for (flow, reason, count) in &backlog.waiting_runs {
        text.sample("", &[("flow", flow), ("reason", reason)], count);
    }
    text.family("approvals_pending", "gauge", "Requests of the whole hub that wait for a decision.");
    text.sample("", &[], backlog.pending_approvals);
    text.family("oldest_pending_approval_age_seconds", "gauge", "How long the oldest has waited, or 0.");
    text.sample("", &[], backlog.oldest_approval.map_or(0, |created| (clock::now() - created).max(0)) as f64 / 1000.0);
}

type Labels<'a> = [(&'a str, &'a str)];

#[derive(Default)]
struct Exposition {
    text: String,
    /// The family that samples are added to.
    name: String,
}

impl Exposition {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.name = format!("hubrun_{name}");
        _ = writeln!(self.text, "# HELP {0} {help}\n# TYPE {0} {kind}", self.name);
    }

    fn sample(&mut self, suffix: &str, labels: &Labels, value: impl Display) {
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        _ = writeln!(self.text, "{}{suffix}{labels} {value}", self.name);
    }

    fn counts(&mut self, labels: &Labels, label: &str, series: &Series) {
        for (key, count) in &series.counts {
            self.sample("", &[labels, &[(label, key)]].concat(), count);
        }
    }

    fn histogram(&mut self, labels: &Labels, bounds: &[f64], series: &Series) {
        let total: u64 = series.counts.values().sum();
        let buckets = bounds.iter().map(f64::to_string).zip(series.buckets);
        for (bound, count) in buckets.chain([("+Inf".to_owned(), total)]) {
            self.sample("_bucket", &[labels, &[("le", &bound)]].concat(), count);
        }
        self.sample("_sum", labels, series.total_seconds);
        self.sample("_count", labels, total);
    }

    /// Writes `<label>_<unit>s_total` and `<label>_<unit>_duration_seconds`.
    fn work(&mut self, label: &str, unit: &str, help: &str, family: &Family) {
        let all = family.series();
        self.family(&format!("{label}_{unit}s_total"), "counter", help);
        for (name, series) in &all {
            self.counts(&[(label, name)], "outcome", series);
        }
        self.family(&format!("{label}_{unit}_duration_seconds"), "histogram", "How long they took.");
        for (name, series) in &all {
            self.histogram(&[(label, name)], family.bounds, series);
        }
    }
}
