//! `/metrics`, in Prometheus's text format.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::ServerState;
use super::auth::Bearer;
use crate::gate::Metrics;

pub async fn text(State(server): State<Arc<ServerState>>, _: Bearer) -> impl IntoResponse {
    let counts = server.hub.metrics().counts();
    let total: u64 = counts.outcomes.values().sum();
    let mut text = String::new();
    let mut family = |name: &str, kind: &str, help: &str, samples: Vec<String>| {
        text.extend([format!("# HELP hubrun_{name} {help}\n# TYPE hubrun_{name} {kind}\n")]);
        text.extend(samples.iter().map(|sample| format!("hubrun_{name}{sample}\n")));
    };
    let by_outcome = counts.outcomes.iter().map(|(outcome, count)| format!("{{outcome=\"{outcome}\"}} {count}"));
    family("calls_total", "counter", "Calls that this process has answered, nested ones too.", by_outcome.collect());
    let buckets =
        Metrics::BOUNDS.iter().zip(counts.within).map(|(bound, count)| format!("_bucket{{le=\"{bound}\"}} {count}"));
    let rest =
        [format!("_bucket{{le=\"+Inf\"}} {total}"), format!("_sum {}", counts.seconds), format!("_count {total}")];
    family("call_duration_seconds", "histogram", "How long they took.", buckets.chain(rest).collect());
    family(
        "work_under_way",
        "gauge",
        "Outermost calls and runs that are under way.",
        vec![format!(" {}", server.hub.shutdown().work.len())],
    );
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}
