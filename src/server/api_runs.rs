//! `/api/runs` and `/api/approvals`. A caller sees only what they could see in the console.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::ServerState;
use super::auth::Bearer;
use super::errors::error_response;
use crate::error::{Error, ErrorKind, Result};
use crate::store::{Approval, RunStatus};
use crate::value::{Value, json};

const DEFAULT_PAGE_SIZE: u32 = 50;
pub const MAX_PAGE_SIZE: u32 = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunsQuery {
    flow: Option<String>,
    status: Option<RunStatus>,
    limit: Option<u32>,
    cursor: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApprovalsQuery {
    limit: Option<u32>,
    cursor: Option<String>,
}

pub async fn list_runs(
    State(server): State<Arc<ServerState>>,
    Bearer(caller): Bearer,
    query: Result<Query<RunsQuery>, QueryRejection>,
) -> Response {
    respond(parse(query).and_then(|RunsQuery { flow, status, limit, cursor }| {
        let snapshot = server.hub.snapshot();
        let permissions = snapshot.permissions(&caller);
        let (status, limit) = (status.map(RunStatus::as_str), page_size(limit)?);
        let mut before = cursor.unwrap_or(i64::MAX);
        let mut visible = Vec::new();
        while visible.len() <= limit as usize {
            let batch = server.hub.store().runs_before(
                before,
                flow.as_deref(),
                status,
                permissions.visible_name(),
                limit + 1,
            )?;
            let Some((oldest, _)) = batch.last() else { break };
            before = *oldest;
            let batch = batch.into_iter().filter(|(_, run)| permissions.may_see_run(&run.caller));
            visible.extend(batch.map(|(number, run)| (number.to_string(), run.to_json())));
        }
        Ok(page("runs", visible, limit))
    }))
}

pub async fn list_approvals(
    State(server): State<Arc<ServerState>>,
    Bearer(caller): Bearer,
    query: Result<Query<ApprovalsQuery>, QueryRejection>,
) -> Response {
    respond(parse(query).and_then(|ApprovalsQuery { limit, cursor }| {
        let snapshot = server.hub.snapshot();
        let permissions = snapshot.permissions(&caller);
        // A token for one agent or one surface does not see what its person has asked for elsewhere.
        let may_see = |approval: &&Approval| {
            permissions.may_see_run(&approval.caller)
                || permissions.may_decide(&approval.caller, approval.by.as_deref()).is_ok()
        };
        let pending = server.hub.store().pending_approvals()?;
        let with_cursor =
            |approval: &Approval| (format!("{:015}{}", approval.created, approval.id), approval.to_json());
        let mut visible = Vec::from_iter(pending.iter().filter(may_see).map(with_cursor));
        visible.retain(|(position, _)| Some(position) > cursor.as_ref());
        visible.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(page("approvals", visible, page_size(limit)?))
    }))
}

pub async fn show_run(
    State(server): State<Arc<ServerState>>,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
) -> Response {
    respond(server.hub.store().run_report_for(&server.hub.snapshot().permissions(&caller), &id))
}

pub async fn cancel_run(
    State(server): State<Arc<ServerState>>,
    Bearer(caller): Bearer,
    Path(id): Path<String>,
) -> Response {
    let store = server.hub.store();
    let visible = store.run_report_for(&server.hub.snapshot().permissions(&caller), &id);
    if visible.is_err() {
        return respond(visible);
    }
    match store.cancel_run(&caller, &id) {
        Err(error) if store.run(&id).is_ok_and(|run| run.ended.is_some()) => {
            error_response(StatusCode::CONFLICT, &error)
        }
        result => respond(result.and_then(|run| store.run_report(&run))),
    }
}

fn parse<T>(query: Result<Query<T>, QueryRejection>) -> Result<T> {
    query.map(|Query(query)| query).map_err(|rejection| Error::invalid(rejection.body_text()))
}

fn page_size(limit: Option<u32>) -> Result<u32> {
    match limit.unwrap_or(DEFAULT_PAGE_SIZE) {
        size @ 1..=MAX_PAGE_SIZE => Ok(size),
        _ => Err(Error::invalid(format!("`limit` must be from 1 to {MAX_PAGE_SIZE}"))),
    }
}

/// Each item comes with the cursor of the page that would follow it.
fn page(name: &str, mut items: Vec<(String, Value)>, limit: u32) -> Value {
    let has_more = items.len() > limit as usize;
    items.truncate(limit as usize);
    let next = items.last().filter(|_| has_more).map(|(cursor, _)| cursor.clone());
    json!({ name: Vec::from_iter(items.into_iter().map(|(_, item)| item)), "next": next })
}

fn respond(result: Result<Value>) -> Response {
    match result {
        Ok(value) => Json(value).into_response(),
        Err(error) if error.kind() == ErrorKind::Denied => error_response(StatusCode::NOT_FOUND, &error),
        Err(error) if error.kind() == ErrorKind::Invalid => error_response(StatusCode::BAD_REQUEST, &error),
        Err(error) => error_response(StatusCode::SERVICE_UNAVAILABLE, &error),
    }
}
