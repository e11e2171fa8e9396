//! The state of each flow's cron schedule: the last slot that was claimed, and whether it is paused.

use rusqlite::Row;

use super::Store;
use super::sql::Statements;
use crate::clock::{self, Millis};
use crate::error::Result;

pub struct ScheduleState {
    pub last_slot: Millis,
    pub paused: bool,
}

impl ScheduleState {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { last_slot: row.get("last_slot")?, paused: row.get("paused")? })
    }
}

impl Store {
    /// A schedule that is new, or whose `cron` has changed, counts from now, so it has missed no slot.
    pub fn schedule(&self, flow: &str, cron: &str) -> Result<ScheduleState> {
        let find = "SELECT * FROM schedules WHERE flow = ? AND cron = ?";
        if let Some(state) = self.read(|db| db.query_first(find, [flow, cron], ScheduleState::read))? {
            return Ok(state);
        }
        let upsert = "INSERT INTO schedules (flow, cron, last_slot) VALUES (?1, ?2, ?3)
                      ON CONFLICT DO UPDATE SET cron = ?2, last_slot = iif(cron = ?2, last_slot, ?3) RETURNING *";
        let now = clock::now();
        let state = self.write(|db| db.query_first(upsert, (flow, cron, now), ScheduleState::read))?;
        Ok(state.unwrap_or(ScheduleState { last_slot: now, paused: false }))
    }

    /// Claims every slot from `last_slot` until `now`. If several servers try, only one gets true.
    pub fn claim_schedule_slot(&self, flow: &str, last_slot: Millis, now: Millis) -> Result<bool> {
        let claim = "UPDATE schedules SET last_slot = ? WHERE flow = ? AND last_slot = ? AND NOT paused";
        self.write_synced(|db| Ok(db.execute_cached(claim, (now, flow, last_slot))? > 0))
    }

    pub fn is_paused(&self, flow: &str) -> Result<bool> {
        self.read(|db| Ok(db.query_scalar("SELECT paused FROM schedules WHERE flow = ?", [flow])?.unwrap_or(false)))
    }

    /// Slots that pass while the schedule is paused are skipped.
    pub fn pause_schedule(&self, flow: &str, paused: bool) -> Result<()> {
        let pause = "UPDATE schedules SET paused = ?1, last_slot = ?2 WHERE flow = ?3 AND paused != ?1";
        self.write(|db| db.execute_cached(pause, (paused, clock::now(), flow)))?;
        Ok(())
    }
}
