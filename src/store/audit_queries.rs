//! Reading the audit log. Each query first imports the audit files, so that it sees the newest rows.

use super::sql::Row;
use super::{AuditRow, Store};
use crate::clock::{self, Millis};
use crate::error::Result;

/// `calls_by_minute` reads only this many of the newest rows.
const MAX_ROWS_FOR_STATISTICS: usize = 200_000;

pub struct MinuteStats {
    /// Minutes since 1970.
    pub minute: i64,
    pub calls: u32,
    pub errors: u32,
    pub mean_ms: f64,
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
    fn newest_first(&self, limit: usize) -> (String, Vec<String>) {
        let (conditions, params) = self.conditions();
        let index = self.index_clause();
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
        let (query, params) = filter.newest_first(limit);
        self.read(|db| db.query_all(&query, params, AuditRow::read))
    }

    /// Returns the rows that arrived after `cursor`, and moves it past them. A cursor of `None` starts from now.
    pub fn new_audit_rows(&self, filter: &AuditFilter, cursor: &mut Option<i64>) -> Result<Vec<AuditRow>> {
        self.import_audit_files()?;
        self.read(|db| {
            let newest = db.query_scalar("SELECT coalesce(max(seq), 0) FROM audit", ())?.unwrap_or(0);
            let last_seen = cursor.unwrap_or(newest);
            let (conditions, params) = filter.conditions();
            let query = format!(
                "SELECT * FROM audit NOT INDEXED WHERE seq > {last_seen} AND seq <= {newest}{conditions} ORDER BY seq"
            );
            let rows = db.query_all(&query, params, AuditRow::read)?;
            *cursor = Some(newest);
            Ok(rows)
        })
    }

    /// Returns an item for each minute since `since` that had a call. Nested calls do not count.
    pub fn calls_by_minute(&self, caller: Option<&str>, since: Millis) -> Result<Vec<MinuteStats>> {
        self.import_audit_files()?;
        let filter = AuditFilter { caller: caller.map(String::from), since: Some(since), ..AuditFilter::default() };
        let (subquery, params) = filter.newest_first(MAX_ROWS_FOR_STATISTICS);
        let query = format!(
            "SELECT time / 60000, count(*), count(*) FILTER (WHERE outcome NOT IN ('ok', 'held')), avg(duration_ms)
             FROM ({subquery}) AS newest WHERE parent IS NULL AND tool NOT LIKE 'hubrun:%' GROUP BY 1 ORDER BY 1"
        );
        let read_row = |row: &Row| {
            Ok(MinuteStats { minute: row.get(0)?, calls: row.get(1)?, errors: row.get(2)?, mean_ms: row.get(3)? })
        };
        self.read(|db| db.query_all(&query, params, read_row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_filter_is_answered_from_an_index_without_sorting() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        for field_bits in 1..16 {
            let text = |bit: u8| (field_bits & bit != 0).then(|| "x".to_owned());
            let filter = AuditFilter {
                caller: text(1),
                tool: text(2),
                outcome: text(4),
                since: text(8).map(|_| 5),
                before: None,
            };
            let (query, params) = filter.newest_first(50);
            let explain = format!("EXPLAIN QUERY PLAN {query}");
            let plan: Vec<String> = store.read(|db| db.query_all(&explain, params, |row| row.get(3))).unwrap();
            assert!(plan.len() == 1 && plan[0].starts_with("SEARCH audit USING INDEX"), "{query}: {plan:?}");
        }
    }
}
