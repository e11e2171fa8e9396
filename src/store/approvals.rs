//! Approvals: asked for once, decided once, spent once.

use std::time::Duration;

use rusqlite::{Connection, Row, params};
use serde::Serialize;

use super::sql::{Json, Statements, json_column, string_enum};
use super::{AuditRow, Store, audit, runs};
use crate::clock::{self, Millis};
use crate::domain::{Caller, Principal};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Value, json};

string_enum! {
    ApprovalStatus {
        Pending = "pending",
        Approved = "approved",
        Rejected = "rejected",
        /// Its run ended before anyone decided.
        Closed = "closed",
    }
}

/// A request for approval.
pub struct ApprovalRequest<'a> {
    /// A hash of all that the approval is bound to.
    pub fingerprint: String,
    /// It covers a secret, so it is stored only under the hub's key.
    pub is_secret: bool,
    pub caller: &'a Caller,
    pub tool: &'a str,
    pub step: Option<&'a str>,
    pub source: String,
    /// Masked, and never cut.
    pub args: Value,
    pub by: Option<&'a str>,
    pub within: Duration,
    pub run: Option<&'a str>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Approval {
    pub id: String,
    pub status: ApprovalStatus,
    #[serde(skip)]
    pub caller: Caller,
    pub tool: String,
    pub step: Option<String>,
    pub source: String,
    pub args: Value,
    pub by: Option<String>,
    pub run: Option<String>,
    #[serde(serialize_with = "clock::serialize")]
    pub created: Millis,
    #[serde(serialize_with = "clock::serialize")]
    pub expires: Millis,
    pub decided_by: Option<String>,
    #[serde(serialize_with = "clock::serialize_optional")]
    pub decided: Option<Millis>,
    pub note: Option<String>,
    /// It was asked for just now, so nobody has been told yet.
    #[serde(skip)]
    pub is_new: bool,
}

pub enum ApprovalOutcome {
    Granted(Vec<Approval>),
    /// Those still to be decided.
    Waiting(Vec<Approval>),
    Refused(Error),
}

impl Approval {
    pub fn to_json(&self) -> Value {
        let mut shown = json!(self);
        let Caller { principal, surface, agent, team, flow, .. } = &self.caller;
        for (field, value) in [
            ("caller", json!(principal)),
            ("surface", json!(surface)),
            ("agent", json!(agent)),
            ("team", json!(team)),
            ("flow", json!(flow)),
        ] {
            shown[field] = value;
        }
        shown
    }

    /// What is asked for, in a few words.
    pub fn subject(&self) -> String {
        match &self.step {
            Some(step) => format!("\"{step}\" of flow \"{}\"", self.caller.flow.as_deref().unwrap_or_default()),
            None => format!("\"{}\"", self.tool),
        }
    }

    /// What the caller is told while this is pending.
    pub fn held_error(&self) -> Error {
        let (id, name) = (&self.id, self.caller.name());
        let (who, how) = match &self.by {
            Some(permission) => (format!("another holder of `{permission}`"), " --as NAME".to_owned()),
            None if self.caller.principal == Principal::Local => ("you, in person".to_owned(), String::new()),
            None => (format!("{name}, in person"), format!(" --as {name}")),
        };
        let then =
            if self.run.is_some() { "the run then goes on" } else { "then repeat this call with the same arguments" };
        Error::new(ErrorKind::Held, format!("{} waits for approval {id} by {who}", self.subject()))
            .with_approval(id.clone())
            .hint(format!("`hubrun approve {id}{how}` approves it; {then}"))
    }

    /// What the hub's `notify` tool is told.
    pub fn notification_text(&self) -> String {
        let args = crate::value::truncate(&self.args.to_string(), 1000).into_owned();
        format!("{} asks for approval {} of {}: {args}", self.caller.name(), self.id, self.subject())
    }

    fn refusal(&self) -> Option<Error> {
        let subject = self.subject();
        let reason = match (self.status, &self.decided_by) {
            (ApprovalStatus::Rejected, Some(decider)) => {
                format!(
                    "{subject} was rejected by {decider}{}",
                    self.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default()
                )
            }
            (ApprovalStatus::Pending, _) if !self.is_new && self.expires <= clock::now() => {
                format!("the approval of {subject} expired")
            }
            _ => return None,
        };
        Some(Error::denied(reason))
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            status: row.get("status")?,
            caller: json_column(row, "caller")?,
            tool: row.get("tool")?,
            step: row.get("step")?,
            source: row.get("source")?,
            args: json_column(row, "args")?,
            by: row.get("permission")?,
            run: row.get("run")?,
            created: row.get("created")?,
            expires: row.get("expires")?,
            decided_by: row.get("decided_by")?,
            decided: row.get("decided")?,
            note: row.get("note")?,
            is_new: false,
        })
    }
}

/// The approval that stands for `ask`, made now if there is none. A run's is found even after it expired,
/// so that the run hears of that and does not ask again.
fn find_or_create(store: &Store, db: &Connection, ask: &ApprovalRequest) -> Result<Approval> {
    let keyed = ask.is_secret.then(|| store.key_for_writing(db)?.mac(&ask.fingerprint)).transpose()?;
    if let Some(keyed) = &keyed {
        // Format 1 stored every fingerprint as it is.
        db.execute_cached(
            "UPDATE approvals SET fingerprint = ? WHERE fingerprint = ? AND spent = 0",
            [keyed, &ask.fingerprint],
        )?;
    }
    let fingerprint = keyed.as_ref().unwrap_or(&ask.fingerprint);
    let standing = "SELECT * FROM approvals WHERE fingerprint = ? AND spent = 0 AND status != 'closed'
                    AND (expires > ? OR run IS NOT NULL)";
    if let Some(found) = db.query_first(standing, (fingerprint, clock::now()), Approval::read)? {
        return Ok(found);
    }
    let created = db.query_first(
        "INSERT INTO approvals (id, fingerprint, status, caller, tool, step, source, args, permission, run, created, expires)
         VALUES (?, ?, 'pending', ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING *",
        params![
            clock::random_hex(6), fingerprint, Json(ask.caller), ask.tool, ask.step, ask.source, Json(&ask.args), ask.by,
            ask.run, clock::now(), clock::from_now(ask.within)
        ],
        Approval::read,
    )?;
    created
        .map(|approval| Approval { is_new: true, ..approval })
        .ok_or_else(|| Error::failed("the approval was not stored"))
}

fn verdict(store: &Store, db: &Connection, asks: &[ApprovalRequest], spend: bool) -> Result<ApprovalOutcome> {
    let standing = asks.iter().map(|ask| find_or_create(store, db, ask)).collect::<Result<Vec<_>>>()?;
    let mark_spent = |approval: &Approval| {
        db.execute_cached("UPDATE approvals SET spent = ? WHERE id = ?", (spend, &approval.id)).map(drop)
    };
    if let Some((refused, reason)) = standing.iter().find_map(|approval| Some((approval, approval.refusal()?))) {
        mark_spent(refused)?;
        return Ok(ApprovalOutcome::Refused(reason));
    }
    let (granted, waiting): (Vec<_>, Vec<_>) =
        standing.into_iter().partition(|one| one.status == ApprovalStatus::Approved);
    if !waiting.is_empty() {
        return Ok(ApprovalOutcome::Waiting(waiting));
    }
    granted.iter().try_for_each(mark_spent)?;
    Ok(ApprovalOutcome::Granted(granted))
}

impl Store {
    /// Spends the approvals if every one is granted. Of two processes that race here, one gets them.
    /// A rejection is spent by being told, so the next try asks anew.
    pub fn spend_approvals(&self, asks: &[ApprovalRequest]) -> Result<ApprovalOutcome> {
        self.write_synced(|db| verdict(self, db, asks, true))
    }

    /// The same answer however often it is asked, for a journal that may have to ask again.
    pub fn ask_approval(&self, ask: ApprovalRequest) -> Result<ApprovalOutcome> {
        self.write_synced(|db| verdict(self, db, &[ask], false))
    }

    pub fn refund_approvals(&self, ids: &[String]) -> Result<()> {
        self.write(|db| {
            ids.iter()
                .try_for_each(|id| db.execute_cached("UPDATE approvals SET spent = 0 WHERE id = ?", [id]).map(drop))
        })
    }

    pub fn approval(&self, id: &str) -> Result<Approval> {
        let unknown = || {
            Error::invalid(format!("there is no approval {id:.40}")).hint("`hubrun approvals` lists those that wait")
        };
        self.read(|db| db.query_first("SELECT * FROM approvals WHERE id = ?", [id], Approval::read))?
            .ok_or_else(unknown)
    }

    /// Oldest first.
    pub fn pending_approvals(&self) -> Result<Vec<Approval>> {
        let query = "SELECT * FROM approvals WHERE status = 'pending' AND expires > ? ORDER BY created, rowid";
        self.read(|db| db.query_all(query, [clock::now()], Approval::read))
    }

    /// The first decision stands. An approval can be used for as long as there was to decide it.
    pub fn decide(&self, id: &str, by: &Caller, approved: bool, note: Option<&str>) -> Result<Approval> {
        let (status, action) =
            if approved { (ApprovalStatus::Approved, "approve") } else { (ApprovalStatus::Rejected, "reject") };
        let decided = self.write_synced(|db| {
            let decide = "UPDATE approvals SET status = ?1, decided_by = ?2, note = ?3, decided = ?4, expires = ?4 + expires - created
                          WHERE id = ?5 AND status = 'pending' AND expires > ?4 RETURNING *";
            let decided = db.query_first(decide, params![status, by.name(), note, clock::now(), id], Approval::read)?;
            if let Some(approval) = &decided {
                let details = json!({ "approval": id, "tool": approval.tool, "caller": approval.caller.name(), "note": note });
                audit::insert(db, &AuditRow::action(by, action, details))?;
                approval.run.iter().try_for_each(|run| runs::wake(db, run))?;
            }
            Ok(decided)
        })?;
        decided.map_or_else(|| Err(too_late(&self.approval(id)?)), Ok)
    }
}

fn too_late(approval: &Approval) -> Error {
    let id = &approval.id;
    Error::denied(match (approval.status, &approval.decided_by) {
        (status, Some(decider)) => {
            format!("approval {id} was already {} by {decider}, and the first decision stands", status.as_str())
        }
        (ApprovalStatus::Closed, _) => format!("approval {id} is void: its run has ended, or a backup was restored"),
        _ => format!("approval {id} expired at {}", clock::format(approval.expires)),
    })
}
