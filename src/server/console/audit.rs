//! `/audit`: the audit log, filtered and in pages.

use axum::extract::Query;

use super::page::PageResult;
use super::user::{ConsoleUser, FormFields};
use crate::error::Error;
use crate::store::{AuditFilter, AuditRow};
use crate::value::{self, Value, json};

const PAGE_SIZE: usize = 100;
const MAX_INDENT: usize = 6;

pub async fn list(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let filter = AuditFilter {
        caller: user.permissions().visible_name().map(String::from).or(query.optional("caller")),
        tool: query.optional("tool"),
        outcome: query.optional("outcome"),
        since: query.optional("since").map(|since| value::parse_since(&since)).transpose().map_err(Error::invalid)?,
        before: query.optional("before"),
    };
    let rows = user.hub.store().audit_rows(&filter, PAGE_SIZE)?;
    let is_admin = user.permissions().is_admin();
    let views: Value = AuditRow::nest(&rows).into_iter().map(|(row, depth)| row_view(row, depth, is_admin)).collect();
    let older = if rows.len() == PAGE_SIZE { rows.last().map(|row| &row.id) } else { None };
    user.render("audit", json!({ "rows": views, "query": query, "outcomes": AuditRow::OUTCOMES, "older": older }))
}

fn row_view(row: &AuditRow, depth: usize, is_admin: bool) -> Value {
    let mut view = row.to_json();
    view["depth"] = depth.min(MAX_INDENT).into();
    view["brief"] = value::escape_control_chars(&row.args).into();
    // The real reason for this refusal would reveal a tool that is hidden from them.
    if !is_admin && row.outcome == "denied" && row.source.is_none() {
        view["reason"] = Value::Null;
        view["args"] = Value::Null;
        view["brief"] = "".into();
    }
    view
}
