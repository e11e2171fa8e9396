//! `/audit`.

use axum::extract::Query;

use super::page::PageResult;
use super::user::{ConsoleUser, FormFields};
use crate::error::Error;
use crate::store::{AuditFilter, AuditRow};
use crate::value::{self, Value, json};

const SHOWN: usize = 100;

pub async fn list(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let filter = AuditFilter {
        caller: user.permissions().visible_name().map(String::from).or(query.optional("caller")),
        tool: query.optional("tool"),
        outcome: query.optional("outcome"),
        since: query.optional("since").map(|since| value::parse_since(&since)).transpose().map_err(Error::invalid)?,
        before: query.optional("before"),
    };
    let rows = user.hub.store().audit(&filter, SHOWN)?;
    let is_admin = user.permissions().is_admin();
    let shown = AuditRow::nest(&rows).into_iter().map(|(row, depth)| {
        let mut shown = row.to_json();
        (shown["depth"], shown["brief"]) = (depth.min(6).into(), value::escape_control_chars(&row.args).into());
        // The true reason for a refusal would tell them of a tool that is hidden from them.
        if !is_admin && row.outcome == "denied" && row.source.is_none() {
            (shown["reason"], shown["args"], shown["brief"]) = (Value::Null, Value::Null, "".into());
        }
        shown
    });
    let older = rows.last().filter(|_| rows.len() == SHOWN).map(|row| &row.id);
    user.render(
        "audit",
        json!({ "rows": shown.collect::<Value>(), "query": query, "outcomes": AuditRow::OUTCOMES, "older": older }),
    )
}
