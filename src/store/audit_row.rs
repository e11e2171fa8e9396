//! A row of the audit log.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::sql::{Row, ToSqlValue};
use crate::clock::{self, Millis};
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::value::{Value, json, spreadsheet_cell};

/// A line of an audit file is an array of these fields in this order. In format 1 it was an object. Serde reads both.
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
    /// Masked JSON, which may be truncated.
    pub args: String,
    pub outcome: String,
    pub reason: Option<String>,
    pub duration_ms: f64,
    #[serde(default)]
    pub client: Option<String>,
}

impl AuditRow {
    pub const COLUMNS: [&str; 15] = [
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
        "client",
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
            client: caller.client.clone(),
        }
    }

    /// Creates the row for an action on the hub, such as a grant. The colon keeps its name apart from any tool's.
    pub fn action(by: &Caller, action: &str, details: Value) -> Self {
        Self { args: details.to_string(), ..Self::new(by, format!("hubrun:{action}")) }
    }

    /// Returns the fields in the order of `COLUMNS`.
    pub(super) fn fields(&self) -> impl Serialize {
        let Self { id, parent, time, caller, surface, agent, team, flow, tool, source, args, outcome, reason, .. } =
            self;
        let Self { duration_ms, client, .. } = self;
        (id, parent, time, caller, surface, agent, team, flow, tool, source, args, outcome, reason, duration_ms, client)
    }

    /// Returns the same as a statement's parameters.
    pub(super) fn params(&self) -> [&dyn ToSqlValue; 15] {
        let Self { id, parent, time, caller, surface, agent, team, flow, tool, source, args, outcome, reason, .. } =
            self;
        let Self { duration_ms, client, .. } = self;
        [id, parent, time, caller, surface, agent, team, flow, tool, source, args, outcome, reason, duration_ms, client]
    }

    pub fn refused(self, error: &Error) -> Self {
        Self { outcome: error.kind().as_str().into(), reason: Some(error.message().into()), ..self }
    }

    /// Returns whether this is a guarded call that was recorded before it ran, and has not ended. It may never end.
    pub fn is_in_progress(&self) -> bool {
        self.outcome == "unknown" && self.reason.is_none()
    }

    /// Returns each row with its depth. Nested calls follow their parent, in the order in which they began.
    pub fn nest(rows: &[Self]) -> Vec<(&Self, usize)> {
        let ids: HashSet<_> = rows.iter().map(|row| &row.id).collect();
        let mut rows_by_parent = HashMap::<_, Vec<_>>::new();
        for row in rows {
            let listed_parent = row.parent.as_ref().filter(|parent| ids.contains(parent));
            rows_by_parent.entry(listed_parent).or_default().push(row);
        }
        let roots = rows_by_parent.remove(&None).unwrap_or_default();
        // A nested call whose parent is not among the rows starts at depth 1.
        let mut stack: Vec<_> = roots.into_iter().rev().map(|row| (row, usize::from(row.parent.is_some()))).collect();
        let mut nested = Vec::new();
        while let Some((row, depth)) = stack.pop() {
            nested.push((row, depth));
            let mut children = rows_by_parent.remove(&Some(&row.id)).unwrap_or_default();
            children.sort_by(|a, b| b.id.cmp(&a.id));
            stack.extend(children.into_iter().map(|child| (child, depth + 1)));
        }
        nested
    }

    /// Returns the row as users see it. The arguments are JSON, or a string if they were truncated.
    pub fn to_json(&self) -> Value {
        let mut row = json!(self);
        row["time"] = clock::format(self.time).into();
        row["args"] = serde_json::from_str(&self.args).unwrap_or_else(|_| self.args.clone().into());
        row
    }

    /// Returns rows from `to_json` as CSV without a header. No cell is a formula to a spreadsheet.
    pub fn to_csv(rows: impl IntoIterator<Item = Value>) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in rows {
            _ = writer.write_record(Self::COLUMNS.map(|column| spreadsheet_cell(&row[column])));
        }
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
    }

    pub(super) fn read(row: &Row) -> Result<Self> {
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
            client: row.get("client")?,
        })
    }
}
