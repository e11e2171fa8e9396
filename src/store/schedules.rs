//! The state of each flow's cron schedule: the last slot that was used, and whether it is paused.
//!
//! A due slot is first *claimed*, so that only one server takes it through the gate. It is *used* in the transaction
//! that stores its run. If the server dies in between, another takes the claim over, and no slot is lost.

use super::sql::{Connection, Row, params};
use super::{AuditRow, Store, audit};
use crate::clock::{self, Millis};
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::value::json;

/// The idempotency key of a scheduled run begins with this.
pub(super) const RUN_KEY_PREFIX: &str = "schedule:";
const CLEAR_CLAIM: &str = "run_key = NULL, holder = NULL, lease = NULL";

pub struct ScheduleState {
    pub last_slot: Millis,
    pub paused: bool,
    /// Whether it has just been stored, because it is new or had another `cron`.
    pub is_reset: bool,
    run_key: Option<String>,
    holder: Option<String>,
    lease: Option<Millis>,
}

impl ScheduleState {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            last_slot: row.get("last_slot")?,
            paused: row.get("paused")?,
            is_reset: false,
            run_key: row.get("run_key")?,
            holder: row.get("holder")?,
            lease: row.get("lease")?,
        })
    }
}

pub enum SlotClaim {
    Claimed {
        run_key: String,
    },
    /// The flow's previous run has not ended.
    Skipped,
    /// Another server was first, or the schedule is paused.
    Taken,
}

/// Returns false if the claim has ended.
pub(super) fn use_slot(db: &Connection, run_key: &str) -> Result<bool> {
    let update = format!("UPDATE schedules SET last_slot = ?, {CLEAR_CLAIM} WHERE run_key = ?");
    Ok(db.execute(&update, (clock::now(), run_key))? > 0)
}

impl Store {
    /// A schedule that is new, or whose `cron` has changed, counts from now, so it has missed no slot.
    pub fn schedule(&self, flow: &str, cron: &str) -> Result<ScheduleState> {
        let find = "SELECT * FROM schedules WHERE flow = ? AND cron = ?";
        if let Some(state) = self.read(|db| db.query_first(find, [flow, cron], ScheduleState::read))? {
            return Ok(state);
        }
        let upsert = "INSERT INTO schedules (flow, cron, last_slot) VALUES (?1, ?2, ?3)
                      ON CONFLICT (flow) DO UPDATE
                      SET cron = ?2, last_slot = CASE schedules.cron WHEN ?2 THEN schedules.last_slot ELSE ?3 END
                      RETURNING *";
        let now = clock::now();
        let state = self.write(|db| db.query_first(upsert, (flow, cron, now), ScheduleState::read))?;
        let state = state.ok_or_else(|| Error::failed("the schedule was not stored"))?;
        Ok(ScheduleState { is_reset: true, ..state })
    }

    /// Claims every slot from `seen.last_slot` until now, and returns the key to start their run with. If several
    /// servers try, only one gets it. If the flow has an unfinished run, the slots are skipped and `skipped` is recorded.
    pub fn claim_schedule_slot(&self, flow: &str, seen: &ScheduleState, skipped: &AuditRow) -> Result<SlotClaim> {
        if self.is_held(seen.holder.as_deref(), seen.lease) {
            return Ok(SlotClaim::Taken);
        }
        self.write(|db| {
            let find = "SELECT * FROM schedules WHERE flow = ? AND last_slot = ? AND paused = 0 FOR UPDATE";
            let state = db.query_first(find, (flow, seen.last_slot), ScheduleState::read)?;
            let Some(state) = state.filter(|state| !self.is_held(state.holder.as_deref(), state.lease)) else {
                return Ok(SlotClaim::Taken);
            };
            let run_key = state.run_key.unwrap_or_else(|| format!("{RUN_KEY_PREFIX}{}", clock::random_hex(16)));
            let claim = "UPDATE schedules SET run_key = ?, holder = ?, lease = ? WHERE flow = ?";
            let lease = clock::from_now(self.lease_duration());
            db.execute(claim, params![run_key, self.process_name()?, lease, flow])?;

            let open_run = "SELECT true FROM runs WHERE flow = ? AND ended IS NULL AND dry_run = 0 LIMIT 1";
            if db.query_scalar::<bool>(open_run, [flow])?.is_none() {
                return Ok(SlotClaim::Claimed { run_key });
            }
            use_slot(db, &run_key)?;
            audit::insert(db, skipped)?;
            Ok(SlotClaim::Skipped)
        })
    }

    /// Gives up a claimed slot whose run was refused. It does nothing if the run was stored.
    pub fn drop_schedule_slot(&self, run_key: &str) -> Result<()> {
        self.write(|db| use_slot(db, run_key)).map(drop)
    }

    pub fn is_paused(&self, flow: &str) -> Result<bool> {
        self.read(|db| Ok(db.query_scalar("SELECT paused FROM schedules WHERE flow = ?", [flow])?.unwrap_or(false)))
    }

    /// Slots that pass while the schedule is paused are skipped.
    pub fn pause_schedule(&self, by: &Caller, flow: &str, cron: &str, paused: bool) -> Result<()> {
        self.schedule(flow, cron)?;
        let pause =
            format!("UPDATE schedules SET paused = ?1, last_slot = ?2, {CLEAR_CLAIM} WHERE flow = ?3 AND paused != ?1");
        let action = if paused { "schedule-pause" } else { "schedule-resume" };
        self.write(|db| {
            db.execute(&pause, (paused, clock::now(), flow))?;
            audit::insert(db, &AuditRow::action(by, action, json!({ "flow": flow })))
        })
    }
}
