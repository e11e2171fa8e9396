//! `/audit`: the audit log, filtered and in pages, and each row with what it is linked to.

use axum::extract::{Path, Query};
use axum::http::StatusCode;

use super::form::{FormError, FormFields};
use super::page::{ErrorPage, PageResult};
use super::time_range::TimeRange;
use super::user::{ConsoleUser, may_see};
use crate::domain::Connector;
use crate::process::blocking;
use crate::store::{AuditRow, AuditSearch};
use crate::value::{Value, json};

const PAGE_SIZE: usize = 30;
const MAX_INDENT: usize = 6;
/// A page refreshes itself, so it searches only this many rows unless it is asked to search them all.
const MAX_CANDIDATES: usize = 1000;
const TEXT_COLUMNS: [&str; 8] = ["caller", "tool", "surface", "agent", "team", "flow", "client", "source"];

pub fn parse_search(user: &ConsoleUser, query: &FormFields) -> Result<AuditSearch, FormError> {
    let TimeRange { since, until } = TimeRange::parse(query, &user.zone)?;
    let outcome = query.optional("outcome");
    if outcome.as_ref().is_some_and(|outcome| !AuditRow::OUTCOMES.contains(&outcome.as_str())) {
        return Err(FormError::new("outcome", "there is no such outcome"));
    }
    Ok(AuditSearch {
        columns: TEXT_COLUMNS.into_iter().filter_map(|column| Some((column, query.optional(column)?))).collect(),
        outcome,
        parent: query.optional("parent"),
        text: query.optional("q"),
        since,
        until,
        before: query.optional("before"),
        ..visible_rows(user)
    })
}

fn visible_rows(user: &ConsoleUser) -> AuditSearch {
    AuditSearch { visible_name: user.permissions().visible_name().map(String::from), ..AuditSearch::default() }
}

pub async fn list(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let mut values = json!({ "query": query.without(&["before"]), "outcomes": AuditRow::OUTCOMES });
    let search = match parse_search(&user, &query) {
        Ok(search) => search,
        Err(error) => {
            values["mistake"] = error.to_json();
            return user.render_with_status(StatusCode::BAD_REQUEST, "audit", values);
        }
    };
    let searches_all = query.optional("all").is_some();
    // Such a page has no live part but the navigation.
    if searches_all && user.is_polling {
        return user.render("audit", values);
    }
    let max_candidates = (!searches_all).then_some(MAX_CANDIDATES);
    let found = blocking(|| user.hub.store().search_audit(&search, PAGE_SIZE, max_candidates))?;
    let has_more = found.count > PAGE_SIZE as i64 || (found.is_partial && found.rows.len() == PAGE_SIZE);
    values["rows"] = rows_view(&found.rows);
    values["count"] = found.count.into();
    values["searched"] = json!(found.is_partial.then_some(MAX_CANDIDATES));
    values["is_first_page"] = search.before.is_none().into();
    values["older"] = json!(found.rows.last().filter(|_| has_more).map(|row| &row.id));
    user.render("audit", values)
}

fn rows_view(rows: &[AuditRow]) -> Value {
    let view = |(row, depth): (&AuditRow, usize)| {
        let mut view = row.to_json();
        view["depth"] = depth.min(MAX_INDENT).into();
        view
    };
    AuditRow::nest(rows).into_iter().map(view).collect()
}

pub async fn show(user: ConsoleUser, Path(id): Path<String>) -> PageResult {
    let (store, permissions, search) = (user.hub.store(), user.permissions(), visible_rows(&user));
    let is_visible = |row: &AuditRow| search.visible_name.as_ref().is_none_or(|name| *name == row.caller);
    let row = store.audit_row(&id)?.filter(is_visible).ok_or_else(|| ErrorPage::no_such("audit row", &id))?;
    let row = search.redact(row);
    let children =
        store.search_audit(&AuditSearch { parent: Some(id.clone()), ..search }, PAGE_SIZE, Some(PAGE_SIZE + 1))?;

    let view = row.to_json();
    // The hub's own actions name what they acted on. Another call's arguments could name anything.
    let named = |field: &str| view["args"][field].as_str().filter(|_| row.tool.starts_with("hubrun:"));
    let mut approvals = store.approvals_of_call(&id)?;
    let awaited = row
        .reason
        .as_deref()
        .filter(|_| row.outcome == "held")
        .and_then(|reason| reason.split_once("approval ")?.1.split(' ').next());
    let others = named("approval").or(awaited).filter(|_| approvals.is_empty());
    approvals.extend(others.and_then(|id| store.approval(id).ok()));
    approvals.retain(|approval| may_see(&permissions, approval));
    let mut run = named("run").and_then(|id| store.run(id).ok());
    for call in std::iter::once(&id).chain(&row.parent) {
        run = run.or(store.run_started_by(call)?);
    }
    let has_page = user.hub.snapshot_for(&user.caller).list(&user.caller).iter().any(|tool| tool.name == row.tool);
    let values = json!({
        "row": view,
        "has_tool_page": has_page,
        "connector": row.tool.strip_prefix(Connector::PREFIX).filter(|_| has_page).and_then(|rest| rest.split("__").next()),
        "person": named("name").filter(|_| permissions.is_admin()),
        "children": rows_view(&children.rows),
        "has_more_children": children.count > PAGE_SIZE as i64,
        "approvals": approvals.iter().map(|approval| &approval.id).collect::<Vec<_>>(),
        "run": run.filter(|run| permissions.may_see_run(&run.caller)).map(|run| json!({ "id": run.id, "flow": run.flow })),
    });
    user.render("audit_row", values)
}
