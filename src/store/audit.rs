//! The audit log: a row for every call, grant, token and decision.

use std::collections::{HashMap, HashSet};

use rusqlite::types::Value as Sql;
use rusqlite::{Connection, Params, Row, params_from_iter};
use serde::{Deserialize, Serialize};

use super::Store;
use super::sql::Statements;
use crate::clock::{self, Millis};
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::value::{Value, json};

/// A line of an audit file is its fields in this order, or in format 1 an object. Serde reads both.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditRow {
    pub id: String,
    pub parent: Option<String>,
    pub time: Millis,
    pub caller: String,
    pub surface: String,
    pub agent: Option<String>,
    pub team: Option<String>,
    pub flow: Option<String>,
    pub tool: String,
    pub source: Option<String>,
    /// Masked JSON, perhaps cut.
    pub args: String,
    pub outcome: String,
    pub reason: Option<String>,
    pub duration_ms: f64,
}

impl AuditRow {
    pub const COLUMNS: [&str; 14] = [
        "id",
        "parent",
        "time",
        "caller",
        "surface",
        "agent",
        "team",
        "flow",
        "tool",
        "source",
        "args",
        "outcome",
        "reason",
        "duration_ms",
    ];

    pub const RESOURCE_CHANGED: &str = "resource-changed";
    pub const OUTCOMES: [&str; 8] = ["ok", "error", "denied", "invalid", "timeout", "cancelled", "held", "unknown"];

    pub fn new(caller: &Caller, tool: impl Into<String>) -> Self {
        Self {
            id: clock::ordered_id(),
            parent: None,
            time: clock::now(),
            caller: caller.name().to_owned(),
            surface: caller.surface.as_str().to_owned(),
            agent: caller.agent.clone(),
            team: caller.team.clone(),
            flow: caller.flow.clone(),
            tool: tool.into(),
            source: None,
            args: String::new(),
            outcome: "ok".into(),
            reason: None,
            duration_ms: 0.0,
        }
    }

    /// Something done to the hub, such as a grant. The colon keeps its name apart from any tool's.
    pub fn action(by: &Caller, action: &str, details: Value) -> Self {
        Self { args: details.to_string(), ..Self::new(by, format!("hubrun:{action}")) }
    }

    /// In the order of `COLUMNS`.
    pub(super) fn fields(&self) -> impl Serialize + Params + Copy {
        let Self { id, parent, time, caller, surface, agent, team, flow, tool, source, args, outcome, reason, .. } =
            self;
        (id, parent, time, caller, surface, agent, team, flow, tool, source, args, outcome, reason, self.duration_ms)
    }

    pub fn refused(self, why: &Error) -> Self {
        Self { outcome: why.kind().as_str().into(), reason: Some(why.message().into()), ..self }
    }

    /// A guarded call that was recorded before it ran, and has not ended or never will.
    pub fn is_in_progress(&self) -> bool {
        self.outcome == "unknown" && self.reason.is_none()
    }

    /// Each row with its depth. A nested call stands under its parent, in the order in which they began.
    pub fn nest(rows: &[Self]) -> Vec<(&Self, usize)> {
        let ids: HashSet<_> = rows.iter().map(|row| &row.id).collect();
        let mut children = HashMap::<_, Vec<_>>::new();
        for row in rows {
            children.entry(row.parent.as_ref().filter(|parent| ids.contains(parent))).or_default().push(row);
        }
        let outermost = children.remove(&None).unwrap_or_default().into_iter().rev();
        let (mut to_show, mut nested) =
            (outermost.map(|row| (row, usize::from(row.parent.is_some()))).collect::<Vec<_>>(), Vec::new());
        while let Some((row, depth)) = to_show.pop() {
            nested.push((row, depth));
            let mut inner = children.remove(&Some(&row.id)).unwrap_or_default();
            inner.sort_by(|a, b| b.id.cmp(&a.id));
            to_show.extend(inner.into_iter().map(|child| (child, depth + 1)));
        }
        nested
    }

    /// The row as users see it. Arguments that were cut are text, and others their JSON.
    pub fn to_json(&self) -> Value {
        let mut row = json!(self);
        row["time"] = clock::format(self.time).into();
        row["args"] = serde_json::from_str(&self.args).unwrap_or_else(|_| self.args.clone().into());
        row
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            parent: row.get("parent")?,
            time: row.get("time")?,
            caller: row.get("caller")?,
            surface: row.get("surface")?,
            agent: row.get("agent")?,
            team: row.get("team")?,
            flow: row.get("flow")?,
            tool: row.get("tool")?,
            source: row.get("source")?,
            args: row.get("args")?,
            outcome: row.get("outcome")?,
            reason: row.get("reason")?,
            duration_ms: row.get("duration_ms")?,
        })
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
    fn conditions(&self) -> (String, Vec<Sql>) {
        let since = self.since.map(clock::first_id_at);
        let tests = [
            ("caller =", &self.caller),
            ("tool =", &self.tool),
            ("outcome =", &self.outcome),
            ("id >=", &since),
            ("id <", &self.before),
        ];
        let given =
            tests.into_iter().filter_map(|(test, value)| Some((format!(" AND {test} ?"), Sql::Text(value.clone()?))));
        given.unzip()
    }

    fn newest_first(&self, limit: usize) -> (String, Vec<Sql>) {
        let (conditions, values) = self.conditions();
        // SQLite cannot know that nearly every row is `ok`, and would often pick that index.
        let index = match (self.outcome.as_deref(), &self.caller, &self.tool) {
            (Some(outcome), ..) if outcome != "ok" => "INDEXED BY audit_by_outcome",
            (_, Some(_), _) => "INDEXED BY audit_by_caller",
            (_, _, Some(_)) => "INDEXED BY audit_by_tool",
            _ => "",
        };
        (format!("SELECT * FROM audit {index} WHERE true{conditions} ORDER BY id DESC LIMIT {limit}"), values)
    }
}

/// A row with an id that is there already replaces it: a guarded call is recorded before it runs, and after.
pub(super) fn insert(db: &Connection, row: &AuditRow) -> Result<()> {
    let values = row.fields();
    // REPLACE makes SQLite copy each page that it touches to a statement journal, so it is kept for when it is needed.
    if db
        .execute_cached("INSERT OR IGNORE INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)?
        == 0
    {
        db.execute_cached(
            "INSERT OR REPLACE INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            values,
        )?;
    }
    Ok(())
}

impl Store {
    /// Puts the row in the database itself, which proves that it can be written.
    pub fn record_now(&self, row: &AuditRow) -> Result<()> {
        self.write(|db| insert(db, row))
    }

    /// Newest first.
    pub fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<AuditRow>> {
        self.import_audit_files()?;
        let (query, values) = filter.newest_first(limit);
        self.read(|db| db.query_all(&query, params_from_iter(values), AuditRow::read))
    }

    /// The rows that arrived after `cursor`, which is moved past them. `None` starts from now.
    pub fn new_audit_rows(&self, filter: &AuditFilter, cursor: &mut Option<i64>) -> Result<Vec<AuditRow>> {
        self.import_audit_files()?;
        self.read(|db| {
            let last = db.query_scalar("SELECT coalesce(max(seq), 0) FROM audit", [])?.unwrap_or(0);
            let first = cursor.replace(last).unwrap_or(last);
            let (conditions, values) = filter.conditions();
            let query = format!("SELECT * FROM audit NOT INDEXED WHERE seq > ? AND seq <= ?{conditions} ORDER BY seq");
            db.query_all(
                &query,
                params_from_iter([first.into(), last.into()].into_iter().chain(values)),
                AuditRow::read,
            )
        })
    }

    /// For each minute since `since` that had any: the minute, its outermost calls, those that failed, and their mean time.
    pub fn calls_by_minute(&self, caller: Option<&str>, since: Millis) -> Result<Vec<(i64, u32, u32, f64)>> {
        const NEWEST_ROWS: usize = 200_000;
        self.import_audit_files()?;
        let filter = AuditFilter { caller: caller.map(String::from), since: Some(since), ..AuditFilter::default() };
        let (rows, values) = filter.newest_first(NEWEST_ROWS);
        let query = format!(
            "SELECT time / 60000, count(*), sum(outcome NOT IN ('ok', 'held')), avg(duration_ms) FROM ({rows})
                             WHERE parent IS NULL AND tool NOT LIKE 'hubrun:%' GROUP BY 1 ORDER BY 1"
        );
        self.read(|db| db.query_all(&query, params_from_iter(values), |row| row.try_into()))
    }

    /// Deletes the rows from before `time`, in batches so that other writers get their turn.
    pub fn prune_audit(&self, time: Millis) -> Result<()> {
        let batch = "DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE id < ? LIMIT 5000)";
        while self.write(|db| db.execute_cached(batch, [clock::first_id_at(time)]))? > 0 {}
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_filter_is_answered_from_an_index_without_sorting() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        for chosen in 1..16 {
            let text = |bit: u8| (chosen & bit != 0).then(|| "x".to_owned());
            let filter = AuditFilter {
                caller: text(1),
                tool: text(2),
                outcome: text(4),
                since: text(8).map(|_| 5),
                before: None,
            };
            let (query, values) = filter.newest_first(50);
            let explain = format!("EXPLAIN QUERY PLAN {query}");
            let plan: Vec<String> =
                store.read(|db| db.query_all(&explain, params_from_iter(values), |row| row.get(3))).unwrap();
            assert!(plan.len() == 1 && plan[0].starts_with("SEARCH audit USING INDEX"), "{query}: {plan:?}");
        }
    }
}
