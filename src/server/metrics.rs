//! `/metrics`, in Prometheus's text format.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::ServerState;
use super::auth::Bearer;
use crate::gate::Metrics;

pub async fn export(State(server): State<Arc<ServerState>>, _: Bearer) -> impl IntoResponse {
    let counts = server.hub.metrics().counts();
    let total: u64 = counts.outcomes.values().sum();

    let mut text = family_header("calls_total", "counter", "Calls that this process has answered, nested ones too.");
    for (outcome, count) in &counts.outcomes {
        text += &format!("hubrun_calls_total{{outcome=\"{outcome}\"}} {count}\n");
    }

    text += &family_header("call_duration_seconds", "histogram", "How long they took.");
    for (bound, count) in Metrics::BUCKET_BOUNDS.iter().zip(counts.bucket_counts) {
        text += &format!("hubrun_call_duration_seconds_bucket{{le=\"{bound}\"}} {count}\n");
    }
    text += &format!("hubrun_call_duration_seconds_bucket{{le=\"+Inf\"}} {total}\n");
    text += &format!("hubrun_call_duration_seconds_sum {}\n", counts.total_seconds);
    text += &format!("hubrun_call_duration_seconds_count {total}\n");

    text += &family_header("work_under_way", "gauge", "Outermost calls and runs that are under way.");
    text += &format!("hubrun_work_under_way {}\n", server.hub.shutdown().in_flight());

    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}

fn family_header(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP hubrun_{name} {help}\n# TYPE hubrun_{name} {kind}\n")
}
