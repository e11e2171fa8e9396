//! Why a run is waiting.

use super::sql::{Connection, Json, Row, json_column, string_enum};
use crate::error::{Error, ErrorKind, Result};

string_enum! {
    WaitReason {
        /// A person must decide `Wait::approval`.
        Approval = "approval",
        /// A `job.sleep` has not ended.
        Sleep = "sleep",
        /// A `job.wait` has had no signal.
        Signal = "signal",
        /// A step's backoff has not ended.
        Backoff = "backoff",
        /// The flow is at its `concurrency` limit.
        Concurrency = "concurrency",
        /// The run `Wait::child` is waiting itself.
        Child = "child",
        /// Something outside the run failed, such as the hub's key. A server tries again later.
        Stalled = "stalled",
    }
}

/// The state of a run whose status is `waiting`.
#[derive(Clone, Debug)]
pub struct Wait {
    pub reason: WaitReason,
    /// The pending approval: this run's, or one that a descendant waits for.
    pub approval: Option<String>,
    pub child: Option<String>,
    /// The message and hints for users. No logic depends on it.
    pub explanation: Error,
}

impl Wait {
    pub fn new(reason: WaitReason, explanation: Error) -> Self {
        Self { reason, approval: None, child: None, explanation }
    }

    /// Returns the wait of a step whose call was held, by an approval or by a child run.
    pub fn for_held_call(held: Error) -> Self {
        let approval = held.approval().map(String::from);
        let child = held.run().map(String::from);
        let reason = if child.is_some() { WaitReason::Child } else { WaitReason::Approval };
        Self { reason, approval, child, explanation: held }
    }

    /// Returns the wait of a parent whose child has this wait.
    pub(super) fn for_parent_of(&self, child: &str) -> Self {
        Self { reason: WaitReason::Child, child: Some(child.to_owned()), ..self.clone() }
    }

    /// Returns the error that a caller gets in place of the run's value.
    pub fn to_error(&self) -> Error {
        self.explanation.clone().with_kind(ErrorKind::Held).with_approval(self.approval.clone())
    }

    pub(super) fn read(row: &Row) -> Result<Option<Self>> {
        let Some(reason) = row.get("wait_reason")? else { return Ok(None) };
        Ok(Some(Self {
            reason,
            approval: row.get("wait_approval")?,
            child: row.get("wait_child")?,
            explanation: json_column(row, "wait_explanation")?,
        }))
    }

    pub(super) fn write(&self, db: &Connection, run_id: &str) -> Result<()> {
        db.execute(
            "UPDATE runs SET wait_reason = ?, wait_approval = ?, wait_child = ?, wait_explanation = ? WHERE id = ?",
            (self.reason, &self.approval, &self.child, Json(&self.explanation), run_id),
        )?;
        Ok(())
    }
}

/// The part of an `UPDATE runs SET` that ends a wait.
pub(super) const CLEAR_COLUMNS: &str =
    "wait_reason = NULL, wait_approval = NULL, wait_child = NULL, wait_explanation = NULL, wake = NULL";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::json;

    #[test]
    fn each_kind_of_wait_in_format_1_gets_its_columns() {
        let cases = [
            (json!({ "kind": "held", "approval": "a1" }), true, ("approval", Some("a1"), None)),
            (json!({ "kind": "held", "approval": "a1", "run": "r2" }), true, ("child", Some("a1"), Some("r2"))),
            (json!({ "kind": "held", "run": "r2" }), true, ("child", None, Some("r2"))),
            (json!({ "kind": "held" }), true, ("sleep", None, None)),
            (json!({ "kind": "held" }), false, ("concurrency", None, None)),
            (json!({ "kind": "error" }), true, ("stalled", None, None)),
        ];
        for (mut error, is_admitted, expected) in cases {
            error["message"] = "why".into();
            error["hints"] = json!([]);
            let db = rusqlite::Connection::open_in_memory().unwrap();
            db.execute_batch(include_str!("sqlite/migrations/1.sql")).unwrap();
            let insert = "INSERT INTO runs (id, flow, caller, args, scripts, call, depth, dry_run, status, created,
                                            admitted, waits_for)
                          VALUES ('r1', 'f', '{}', '{}', '', '', 0, 0, 'waiting', 0, ?, ?)";
            db.execute(insert, (is_admitted, error.to_string())).unwrap();

            db.execute_batch(include_str!("sqlite/migrations/2.sql")).unwrap();

            let wait = Connection::query_first(&db, "SELECT * FROM runs", (), Wait::read).unwrap().flatten().unwrap();
            assert_eq!((wait.reason.as_str(), wait.approval.as_deref(), wait.child.as_deref()), expected);
            assert_eq!(wait.explanation.message(), "why");
        }
    }
}
