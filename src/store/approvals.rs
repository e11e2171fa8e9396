//! Approvals. Each is requested once and decided once. A call then spends it, and gets it back only if that call is
//! held before it has changed anything. The approval of a flow's `job.approve` is not spent: the journal records it.

use std::time::Duration;

use serde::Serialize;

use super::sql::{Connection, Json, LockMode, Row, json_column, params, string_enum};
use super::{AuditRow, Store, audit, runs};
use crate::clock::{self, Millis};
use crate::domain::{Caller, Principal};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{self, Value, json};

const MAX_NOTIFICATION_ARGS_LENGTH: usize = 1000;

string_enum! {
    ApprovalStatus {
        Pending = "pending",
        Approved = "approved",
        Rejected = "rejected",
        /// Its run ended before anyone decided, or `decided_by` withdrew it.
        Closed = "closed",
    }
}

pub struct ApprovalRequest<'a> {
    /// A hash of everything that the approval is bound to.
    pub fingerprint: String,
    /// Whether the fingerprint covers a secret. If so, only its MAC under the hub's key is stored.
    pub is_secret: bool,
    pub caller: &'a Caller,
    pub tool: &'a str,
    /// The name given to `job.approve`. It is `None` for a guarded tool, even if a step calls that tool.
    pub step: Option<&'a str>,
    pub source: String,
    /// They are masked, but never truncated.
    pub args: Value,
    /// The permission that the approver needs. Without one, the caller approves in person.
    pub by: Option<&'a str>,
    /// How long there is to decide, and then again to spend it.
    pub within: Duration,
    pub run: Option<&'a str>,
    /// The id of the audit row of the call that asks.
    pub call: &'a str,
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
    /// The audit row of the call that asked first. Format 1 did not record it.
    #[serde(skip)]
    pub call: Option<String>,
    #[serde(skip)]
    pub is_spent: bool,
    /// Whether it was just created, so that nobody has been notified yet.
    #[serde(skip)]
    pub is_new: bool,
}

pub enum ApprovalOutcome {
    Approved(Vec<Approval>),
    /// The approvals that nobody has decided yet.
    Pending(Vec<Approval>),
    Refused(Error),
}

impl Approval {
    pub fn to_json(&self) -> Value {
        let mut object = json!(self);
        object["caller"] = json!(self.caller.principal);
        object["surface"] = json!(self.caller.surface);
        object["agent"] = json!(self.caller.agent);
        object["team"] = json!(self.caller.team);
        object["flow"] = json!(self.caller.flow);
        object
    }

    /// Names the tool or step that needs the approval.
    pub fn subject(&self) -> String {
        match &self.step {
            Some(step) => format!("\"{step}\" of flow \"{}\"", self.caller.flow.as_deref().unwrap_or_default()),
            None => format!("\"{}\"", self.tool),
        }
    }

    /// Returns the error that the caller gets while the approval is pending.
    pub fn held_error(&self, is_in_conversation: bool) -> Error {
        let id = &self.id;
        let name = self.caller.name();
        let (approver, as_flag) = match &self.by {
            Some(permission) => (format!("someone else with `{permission}`"), " --as NAME".to_owned()),
            None if self.caller.principal == Principal::Local => ("you, in person".to_owned(), String::new()),
            None => (format!("{name}, in person"), format!(" --as {name}")),
        };
        let next_step = match self.run {
            Some(_) => "the run then resumes",
            None if is_in_conversation => "the hub then makes this call, and the conversation goes on",
            None => "then repeat this call with the same arguments",
        };
        Error::new(ErrorKind::Held, format!("{} waits for approval {id} by {approver}", self.subject()))
            .with_approval(id.clone())
            .hint(format!("`hubrun approve {id}{as_flag}` approves it; {next_step}"))
    }

    /// Returns the message for the hub's `notify` tool.
    pub fn notification_text(&self) -> String {
        let args = value::truncate(&self.args.to_string(), MAX_NOTIFICATION_ARGS_LENGTH).into_owned();
        format!("{} asks for approval {} of {}: {args}", self.caller.name(), self.id, self.subject())
    }

    pub fn is_withdrawn(&self) -> bool {
        self.status == ApprovalStatus::Closed && self.decided_by.as_deref() == Some(self.caller.name())
    }

    pub fn is_pending(&self) -> bool {
        self.status == ApprovalStatus::Pending && self.expires > clock::now()
    }

    /// Fails unless a call could spend the approval now. It must no longer be pending, or must have expired.
    pub fn check_spendable(&self) -> Result<()> {
        let subject = self.subject();
        match self.refusal() {
            Some(refusal) => Err(refusal),
            None if self.is_spent => Err(Error::new(
                ErrorKind::Unknown,
                format!("{subject} was already called with this approval, and is not repeated"),
            )),
            None if self.status == ApprovalStatus::Approved && self.expires > clock::now() => Ok(()),
            None => Err(Error::denied(format!("the approval of {subject} expired"))),
        }
    }

    /// Returns the error for the caller if the approval was rejected or has expired.
    fn refusal(&self) -> Option<Error> {
        let subject = self.subject();
        let reason = match (self.status, &self.decided_by) {
            (ApprovalStatus::Rejected, Some(decider)) => match &self.note {
                Some(note) => format!("{subject} was rejected by {decider}: {note}"),
                None => format!("{subject} was rejected by {decider}"),
            },
            (ApprovalStatus::Closed, Some(requester)) if self.is_withdrawn() => {
                format!("{subject} was withdrawn by {requester}")
            }
            (ApprovalStatus::Pending, _) if !self.is_new && self.expires <= clock::now() => {
                format!("the approval of {subject} expired")
            }
            _ => return None,
        };
        Some(Error::denied(reason))
    }

    /// Returns the error for someone who tries to decide the approval when it is no longer pending.
    fn undecidable_error(&self) -> Error {
        let id = &self.id;
        Error::denied(match (self.status, &self.decided_by) {
            _ if self.is_withdrawn() => format!("approval {id} was withdrawn"),
            (status @ (ApprovalStatus::Approved | ApprovalStatus::Rejected), Some(decider)) => {
                format!("approval {id} was already {} by {decider}, and the first decision stands", status.as_str())
            }
            (ApprovalStatus::Closed, _) => {
                format!("approval {id} is void: its run has ended or asks for something else, or a backup was restored")
            }
            _ => format!("approval {id} expired at {}", clock::format(self.expires)),
        })
    }

    pub(super) fn read(row: &Row) -> Result<Self> {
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
            call: row.get("call")?,
            is_spent: row.get("spent")?,
            is_new: false,
        })
    }
}

impl Store {
    /// Spends the approvals if all of them are approved. Of two processes that race here, only one gets them.
    /// A rejection is spent when it is returned, so the next attempt creates a new request.
    pub fn spend_approvals(&self, requests: &[ApprovalRequest]) -> Result<ApprovalOutcome> {
        self.write_synced(|db| self.resolve_approvals(db, requests, true))
    }

    /// Spends nothing, so a flow that has to ask again gets the same answer.
    pub fn ask_approval(&self, request: ApprovalRequest) -> Result<ApprovalOutcome> {
        self.write_synced(|db| self.resolve_approvals(db, std::slice::from_ref(&request), false))
    }

    fn resolve_approvals(&self, db: &Connection, requests: &[ApprovalRequest], spend: bool) -> Result<ApprovalOutcome> {
        let mut approvals = Vec::new();
        for request in requests {
            approvals.push(self.find_or_create_approval(db, request)?);
        }
        for approval in &approvals {
            if let Some(refusal) = approval.refusal() {
                set_spent(db, &approval.id, spend)?;
                return Ok(ApprovalOutcome::Refused(refusal));
            }
        }
        let (granted, waiting): (Vec<_>, Vec<_>) =
            approvals.into_iter().partition(|approval| approval.status == ApprovalStatus::Approved);
        if !waiting.is_empty() {
            return Ok(ApprovalOutcome::Pending(waiting));
        }
        for approval in &granted {
            set_spent(db, &approval.id, spend)?;
        }
        Ok(ApprovalOutcome::Approved(granted))
    }

    /// A run's approval is found even after it has expired, so that the run learns of that and does not ask again.
    fn find_or_create_approval(&self, db: &Connection, request: &ApprovalRequest) -> Result<Approval> {
        let mac;
        let fingerprint = if request.is_secret {
            mac = self.mac(db, &request.fingerprint)?;
            for earlier in self.earlier_forms(db, &request.fingerprint)? {
                db.execute(
                    "UPDATE approvals SET fingerprint = ? WHERE fingerprint = ? AND spent = 0",
                    [&mac, &earlier],
                )?;
            }
            &mac
        } else {
            &request.fingerprint
        };
        db.lock("approval", fingerprint, LockMode::Exclusive)?;
        let find = "SELECT * FROM approvals WHERE fingerprint = ? AND spent = 0 AND status != 'closed'
                    AND (expires > ? OR run IS NOT NULL) FOR UPDATE";
        match db.query_first(find, (fingerprint, clock::now()), Approval::read)? {
            Some(existing) => Ok(existing),
            None => insert_pending(db, request, fingerprint),
        }
    }

    /// Returns whether a run has asked for an approval with this fingerprint and permission.
    pub fn has_approval(&self, run_id: &str, fingerprint: &str, is_secret: bool, by: Option<&str>) -> Result<bool> {
        self.read(|db| {
            let forms = if is_secret {
                [self.earlier_forms(db, fingerprint)?, vec![self.key.mac_key()?.mac(fingerprint)]].concat()
            } else {
                vec![fingerprint.to_owned()]
            };
            let list = "SELECT fingerprint FROM approvals WHERE run = ? AND coalesce(permission, '') = ?";
            let stored = db.query_all(list, (run_id, by.unwrap_or_default()), |row| row.get::<String>(0))?;
            Ok(stored.iter().any(|stored| forms.contains(stored)))
        })
    }

    /// Once a caller has been told of a rejection, its next attempt creates a new request.
    pub fn spend_rejection(&self, approval: &Approval) -> Result<()> {
        if approval.status != ApprovalStatus::Rejected {
            return Ok(());
        }
        self.write(|db| set_spent(db, &approval.id, true))
    }

    /// Makes spent approvals usable again.
    pub fn refund_approvals(&self, ids: &[String]) -> Result<()> {
        self.write(|db| {
            for id in ids {
                set_spent(db, id, false)?;
            }
            Ok(())
        })
    }

    pub fn approval(&self, id: &str) -> Result<Approval> {
        let approval = self.read(|db| db.query_first("SELECT * FROM approvals WHERE id = ?", [id], Approval::read))?;
        approval.ok_or_else(|| {
            Error::invalid(format!("there is no approval {id:.40}")).hint("`hubrun approvals` lists the pending ones")
        })
    }

    /// Returns the approvals that can still be decided, oldest first.
    pub fn pending_approvals(&self) -> Result<Vec<Approval>> {
        let query = "SELECT * FROM approvals WHERE status = 'pending' AND expires > ? ORDER BY created, rowid";
        self.read(|db| db.query_all(query, [clock::now()], Approval::read))
    }

    /// Takes back a pending request that no run waits for.
    pub fn withdraw_approval(&self, id: &str, by: &Caller) -> Result<()> {
        let is_withdrawn = self.transact_and_wake(true, |db| {
            let update = "UPDATE approvals SET status = 'closed', decided_by = ?1, decided = ?2
                          WHERE id = ?3 AND status = 'pending' AND expires > ?2 AND run IS NULL";
            if db.execute(update, (by.name(), clock::now(), id))? == 0 {
                return Ok(false);
            }
            audit::insert(db, &AuditRow::action(by, "withdraw", json!({ "approval": id }))).map(|()| true)
        })?;
        if is_withdrawn { Ok(()) } else { Err(self.approval(id)?.undecidable_error()) }
    }

    /// The first decision is final. It restarts the expiry: the caller has as long to use it as there was to decide.
    pub fn decide_approval(&self, id: &str, by: &Caller, approved: bool, note: Option<&str>) -> Result<Approval> {
        let status = if approved { ApprovalStatus::Approved } else { ApprovalStatus::Rejected };
        let action = if approved { "approve" } else { "reject" };
        let decided = self.transact_and_wake(true, |db| {
            let update = "UPDATE approvals \
                          SET status = ?1, decided_by = ?2, note = ?3, decided = ?4, expires = ?4 + expires - created
                          WHERE id = ?5 AND status = 'pending' AND expires > ?4 RETURNING *";
            let decided = db.query_first(update, params![status, by.name(), note, clock::now(), id], Approval::read)?;
            let Some(approval) = decided else { return Ok(None) };
            let caller = approval.caller.name();
            let details = json!({ "approval": id, "tool": approval.tool, "caller": caller, "note": note });
            audit::insert(db, &AuditRow::action(by, action, details))?;
            if let Some(run) = &approval.run {
                runs::wake(db, run)?;
            }
            Ok(Some(approval))
        })?;
        match decided {
            Some(approval) => Ok(approval),
            None => Err(self.approval(id)?.undecidable_error()),
        }
    }
}

fn insert_pending(db: &Connection, request: &ApprovalRequest, fingerprint: &str) -> Result<Approval> {
    let inserted = db.query_first(
        "INSERT INTO approvals \
         (id, fingerprint, status, caller, tool, step, source, args, permission, run, call, created, expires)
         VALUES (?, ?, 'pending', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING *",
        params![
            clock::random_hex(6),
            fingerprint,
            Json(request.caller),
            request.tool,
            request.step,
            request.source,
            Json(&request.args),
            request.by,
            request.run,
            request.call,
            clock::now(),
            clock::from_now(request.within)
        ],
        Approval::read,
    )?;
    let approval = inserted.ok_or_else(|| Error::failed("the approval was not stored"))?;
    Ok(Approval { is_new: true, ..approval })
}

fn set_spent(db: &Connection, id: &str, spent: bool) -> Result<()> {
    db.execute("UPDATE approvals SET spent = ? WHERE id = ?", (spent, id))?;
    Ok(())
}
