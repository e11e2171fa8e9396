//! Reading the audit log. Each query first imports the audit files, so that it sees the newest rows.

use super::sql::Dialect;
use super::{AuditRow, Store};
use crate::clock::{self, Millis};
use crate::error::Result;

const NEWEST_SEQUENCE_NUMBER: &str = "SELECT CAST(coalesce(max(seq), 0) AS TEXT) FROM audit";
const BETWEEN_SEQUENCE_NUMBERS: &str = "SELECT * FROM audit NOT INDEXED WHERE seq > ? AND seq <= ?";
/// PostgreSQL's transactions commit out of order, so a position is the set of those that have committed.
const CURRENT_SNAPSHOT: &str = "SELECT pg_current_snapshot()::text";
const BETWEEN_SNAPSHOTS: &str = "WITH snapshots AS (SELECT ?::pg_snapshot AS earlier, ?::pg_snapshot AS later)
    SELECT audit.* FROM audit, snapshots
    WHERE written_by >= pg_snapshot_xmin(earlier) AND written_by < pg_snapshot_xmax(later)
    AND pg_visible_in_snapshot(written_by, later) AND NOT pg_visible_in_snapshot(written_by, earlier)";

/// How far the log has been read.
pub struct AuditCursor(String);

/// Returns the query for the log's current position, and that for the rows which arrived between two positions.
pub(super) fn arrival_queries(dialect: Dialect) -> (&'static str, &'static str) {
    match dialect {
        Dialect::Sqlite => (NEWEST_SEQUENCE_NUMBER, BETWEEN_SEQUENCE_NUMBERS),
        Dialect::Postgres => (CURRENT_SNAPSHOT, BETWEEN_SNAPSHOTS),
    }
}

#[derive(Clone, Default)]
pub struct AuditFilter {
    pub caller: Option<String>,
    pub tool: Option<String>,
    pub outcome: Option<String>,
    pub since: Option<Millis>,
    /// Only rows older than this id, for reading page by page.
    pub before: Option<String>,
}

impl AuditFilter {
    /// Returns SQL to append to a `WHERE` clause, and its parameters.
    fn conditions(&self) -> (String, Vec<String>) {
        let first_id = self.since.map(clock::first_id_at);
        let comparisons = [
            ("caller =", &self.caller),
            ("tool =", &self.tool),
            ("outcome =", &self.outcome),
            ("id >=", &first_id),
            ("id <", &self.before),
        ];
        let mut sql = String::new();
        let mut params = Vec::new();
        for (comparison, value) in comparisons {
            if let Some(value) = value {
                sql += &format!(" AND {comparison} ?");
                params.push(value.clone());
            }
        }
        (sql, params)
    }

    /// Returns the query for the newest matching rows, and its parameters.
    fn newest_first(&self, dialect: Dialect, limit: usize) -> (String, Vec<String>) {
        let (conditions, params) = self.conditions();
        let index = if dialect == Dialect::Sqlite { self.index_clause() } else { "" };
        (format!("SELECT * FROM audit {index} WHERE true{conditions} ORDER BY id DESC LIMIT {limit}"), params)
    }

    /// SQLite cannot know that nearly every row is `ok`, and would often pick the index on `outcome` for it.
    fn index_clause(&self) -> &'static str {
        if self.outcome.as_deref().is_some_and(|outcome| outcome != "ok") {
            "INDEXED BY audit_by_outcome"
        } else if self.caller.is_some() {
            "INDEXED BY audit_by_caller"
        } else if self.tool.is_some() {
            "INDEXED BY audit_by_tool"
        } else {
            ""
        }
    }
}

impl Store {
    /// Returns the matching rows, newest first.
    pub fn audit_rows(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<AuditRow>> {
        self.import_audit_files()?;
        let (query, params) = filter.newest_first(self.dialect(), limit);
        self.read(|db| db.query_all(&query, params, AuditRow::read))
    }

    /// Returns the rows that arrived after `cursor`, and moves it past them. A cursor of `None` starts from now.
    pub fn new_audit_rows(&self, filter: &AuditFilter, cursor: &mut Option<AuditCursor>) -> Result<Vec<AuditRow>> {
        self.import_audit_files()?;
        let (position_query, source) = arrival_queries(self.dialect());
        let order = if self.is_shared() { "written_by, id" } else { "seq" };
        self.read(|db| {
            let now: String = db.query_scalar(position_query, ())?.unwrap_or_default();
            let before = cursor.as_ref().map_or(&now, |cursor| &cursor.0);
            let (conditions, filter_params) = filter.conditions();
            let params = Vec::from_iter([before, &now].into_iter().chain(&filter_params));
            let query = format!("{source}{conditions} ORDER BY {order}");
            let rows = db.query_all(&query, params, AuditRow::read)?;
            *cursor = Some(AuditCursor(now));
            Ok(rows)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_filter_is_answered_from_an_index_without_sorting() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path());
        store.prepare().unwrap();
        for field_bits in 1..16 {
            let text = |bit: u8| (field_bits & bit != 0).then(|| "x".to_owned());
            let filter = AuditFilter {
                caller: text(1),
                tool: text(2),
                outcome: text(4),
                since: text(8).map(|_| 5),
                before: None,
            };
            let (query, params) = filter.newest_first(Dialect::Sqlite, 50);
            let explain = format!("EXPLAIN QUERY PLAN {query}");
            let plan: Vec<String> = store.read(|db| db.query_all(&explain, params, |row| row.get(3))).unwrap();
            assert!(plan.len() == 1 && plan[0].starts_with("SEARCH audit USING INDEX"), "{query}: {plan:?}");
        }
    }
}
