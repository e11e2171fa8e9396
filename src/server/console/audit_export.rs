//! `/audit/export`: every row that a filter matches, as a file. It is read and sent in pages, so any size fits.

use axum::body::Body;
use axum::extract::Query;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use futures::{StreamExt, stream};

use super::audit::parse_search;
use super::form::FormFields;
use super::page::PageResult;
use super::user::ConsoleUser;
use crate::error::{Error, Result};
use crate::process::blocking;
use crate::store::{AuditRow, AuditSearch};
use crate::value::json;

const ROWS_PER_READ: usize = 5000;

pub async fn download(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let search = parse_search(&user, &query).map_err(|mistake| mistake.error)?;
    let (content_type, start, end) = match query.get("format") {
        "csv" => ("text/csv; charset=utf-8", format!("{}\n", AuditRow::COLUMNS.join(",")), ""),
        "json" => ("application/json", "[".to_owned(), "\n]\n"),
        _ => return Err(Error::invalid("`format` is csv or json").into()),
    };
    let disposition = format!("attachment; filename=\"audit.{}\"", query.get("format"));
    user.hub.store().record_in_database(&AuditRow::action(&user.caller, "audit-export", json!(query.without(&[]))))?;

    let mut export = Export { user, search, is_csv: end.is_empty(), has_rows: false };
    // An error breaks the connection, so that nobody takes a part for the whole.
    let pages = stream::iter(std::iter::from_fn(move || blocking(|| export.next_page()).transpose()));
    let body = stream::iter([Ok(start)]).chain(pages).chain(stream::iter([Ok(end.to_owned())]));
    let headers = [(CONTENT_TYPE, content_type.to_owned()), (CONTENT_DISPOSITION, disposition)];
    Ok((headers, Body::from_stream(body)).into_response())
}

struct Export {
    user: ConsoleUser,
    search: AuditSearch,
    is_csv: bool,
    has_rows: bool,
}

impl Export {
    fn next_page(&mut self) -> Result<Option<String>> {
        let rows = self.user.hub.store().audit_page(&self.search, ROWS_PER_READ)?;
        let Some(last) = rows.last() else { return Ok(None) };
        self.search.before = Some(last.id.clone());
        let mask = self.user.hub.mask_for(&self.user.caller);
        let rows = rows.iter().map(|row| mask.value(row.to_json()));
        if self.is_csv {
            return Ok(Some(AuditRow::to_csv(rows)));
        }
        let separator = if std::mem::replace(&mut self.has_rows, true) { "," } else { "" };
        Ok(Some(format!("{separator}\n{}", rows.map(|row| row.to_string()).collect::<Vec<_>>().join(",\n"))))
    }
}
