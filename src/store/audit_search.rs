//! Searching the audit log by any column.
//!
//! Only the caller, the tool, the outcome and the time have indexes, since each index slows every call's row. So a
//! search first picks candidates by one of them, and can be told to look only at the newest.

use super::sql::{Conditions, Connection, Dialect};
use super::{AuditRow, Store};
use crate::clock::{self, Millis};
use crate::error::Result;

/// A row whose reason and arguments would show its caller that a hidden tool exists.
const IS_HIDDEN_REFUSAL: &str = "(outcome = 'denied' AND source IS NULL)";

#[derive(Clone, Default)]
pub struct AuditSearch {
    /// The one caller whose rows the searcher may see, if there is such a limit.
    pub visible_name: Option<String>,
    /// Each column must contain its text. A caller or tool with exactly that name is the only match.
    pub columns: Vec<(&'static str, String)>,
    pub outcome: Option<String>,
    pub parent: Option<String>,
    /// A part of the arguments or the reason.
    pub text: Option<String>,
    pub since: Option<Millis>,
    pub until: Option<Millis>,
    /// Only rows older than this id.
    pub before: Option<String>,
}

pub struct AuditMatches {
    /// Newest first.
    pub rows: Vec<AuditRow>,
    pub count: i64,
    /// Whether older rows were left unsearched.
    pub is_partial: bool,
}

/// How a search is answered.
struct Plan {
    table: String,
    /// What the table's index answers.
    candidates: Conditions,
    matches: Conditions,
}

impl AuditSearch {
    fn plan(&self, db: &Connection, oldest_id: Option<&String>) -> Result<Plan> {
        let mut range = Conditions::default();
        range.add("id >= ?", self.since.map(clock::first_id_at).max(oldest_id.cloned()))?;
        range.add("id < ?", self.until.map(clock::first_id_at).into_iter().chain(self.before.clone()).min())?;
        let mut matches = range.clone();
        // The most selective come first.
        let mut exact = Vec::from_iter(self.parent.iter().map(|parent| ("parent", parent)));
        exact.extend(self.outcome.iter().filter(|outcome| *outcome != "ok").map(|outcome| ("outcome", outcome)));
        exact.extend(self.visible_name.iter().map(|name| ("caller", name)));
        for (column, text) in &self.columns {
            if ["caller", "tool"].contains(column) && has_value(db, column, text)? {
                exact.push((column, text));
            } else {
                matches.add_search(db.dialect(), &[column], Some(text))?;
            }
        }
        for (column, value) in &exact {
            matches.add(&format!("{column} = ?"), Some(value))?;
        }
        matches.add("outcome = ?", self.outcome.as_ref().filter(|outcome| *outcome == "ok"))?;
        matches.add_search(db.dialect(), &["args", "reason"], self.text.as_deref())?;
        if self.text.is_some() && self.visible_name.is_some() {
            matches.add_sql(&format!("NOT {IS_HIDDEN_REFUSAL}"));
        }

        let mut candidates = range;
        let mut index = "sqlite_autoindex_audit_1".to_owned();
        if let Some((column, value)) = exact.first() {
            candidates.add(&format!("{column} = ?"), Some(value))?;
            index = format!("audit_by_{column}");
        }
        let table = if db.dialect() == Dialect::Sqlite { format!("audit INDEXED BY {index}") } else { "audit".into() };
        Ok(Plan { table, candidates, matches })
    }

    /// Returns the row as the searcher may see it.
    pub fn redact(&self, row: AuditRow) -> AuditRow {
        if self.visible_name.is_some() && row.outcome == "denied" && row.source.is_none() {
            return AuditRow { args: String::new(), reason: None, ..row };
        }
        row
    }
}

fn has_value(db: &Connection, column: &str, value: &str) -> Result<bool> {
    Ok(db.query_scalar::<bool>(&format!("SELECT true FROM audit WHERE {column} = ? LIMIT 1"), [value])?.is_some())
}

impl Plan {
    fn rows(&self, db: &Connection, search: &AuditSearch, limit: usize) -> Result<Vec<AuditRow>> {
        let Self { table, matches, .. } = self;
        let query = format!("SELECT * FROM {table} WHERE {matches} ORDER BY id DESC LIMIT {limit}");
        db.query_all(&query, matches, |row| Ok(search.redact(AuditRow::read(row)?)))
    }
}

impl Store {
    /// Returns the newest matches, and counts them all. With `max_candidates`, it reads no more rows than that.
    pub fn search_audit(
        &self,
        search: &AuditSearch,
        limit: usize,
        max_candidates: Option<usize>,
    ) -> Result<AuditMatches> {
        self.import_audit_files()?;
        let work = |db: &Connection| {
            let Plan { table, candidates, .. } = search.plan(db, None)?;
            let mut edge: Vec<String> = Vec::new();
            if let Some(count) = max_candidates {
                let query =
                    format!("SELECT id FROM {table} WHERE {candidates} ORDER BY id DESC LIMIT 2 OFFSET {}", count - 1);
                edge = db.query_all(&query, &candidates, |row| row.get(0))?;
            }
            let is_partial = edge.len() == 2;
            let plan = search.plan(db, edge.first().filter(|_| is_partial))?;
            let count =
                db.query_scalar(&format!("SELECT count(*) FROM {} WHERE {}", plan.table, plan.matches), &plan.matches)?;
            Ok(AuditMatches { rows: plan.rows(db, search, limit)?, count: count.unwrap_or(0), is_partial })
        };
        if max_candidates.is_some() { self.read(work) } else { self.read_bulk(work) }
    }

    /// Returns the newest matches among all rows, without counting.
    pub fn audit_page(&self, search: &AuditSearch, limit: usize) -> Result<Vec<AuditRow>> {
        self.import_audit_files()?;
        self.read_bulk(|db| search.plan(db, None)?.rows(db, search, limit))
    }

    pub fn audit_row(&self, id: &str) -> Result<Option<AuditRow>> {
        self.import_audit_files()?;
        self.read(|db| db.query_first("SELECT * FROM audit WHERE id = ?", [id], AuditRow::read))
    }
}
