//! Which slot of each schedule was the last to be taken.

use super::Store;
use super::sql::Statements;
use crate::clock::{self, Millis};
use crate::error::Result;

pub struct ScheduleState {
    pub last_slot: Millis,
    pub paused: bool,
}

impl Store {
    /// A schedule that is new, or whose `cron` has changed, counts from now: it has missed nothing.
    pub fn schedule(&self, flow: &str, cron: &str) -> Result<ScheduleState> {
        let read =
            |row: &rusqlite::Row| Ok(ScheduleState { last_slot: row.get("last_slot")?, paused: row.get("paused")? });
        if let Some(state) =
            self.read(|db| db.query_first("SELECT * FROM schedules WHERE flow = ? AND cron = ?", [flow, cron], read))?
        {
            return Ok(state);
        }
        let begin = "INSERT INTO schedules (flow, cron, last_slot) VALUES (?1, ?2, ?3)
                     ON CONFLICT DO UPDATE SET cron = ?2, last_slot = iif(cron = ?2, last_slot, ?3) RETURNING *";
        let now = clock::now();
        Ok(self
            .write(|db| db.query_first(begin, (flow, cron, now), read))?
            .unwrap_or(ScheduleState { last_slot: now, paused: false }))
    }

    /// Takes every slot from `seen` until now. Of several servers, one succeeds.
    pub fn claim_schedule_slot(&self, flow: &str, seen: Millis, now: Millis) -> Result<bool> {
        let take = "UPDATE schedules SET last_slot = ? WHERE flow = ? AND last_slot = ? AND NOT paused";
        self.write_synced(|db| Ok(db.execute_cached(take, (now, flow, seen))? > 0))
    }

    pub fn is_paused(&self, flow: &str) -> Result<bool> {
        self.read(|db| Ok(db.query_scalar("SELECT paused FROM schedules WHERE flow = ?", [flow])?.unwrap_or(false)))
    }

    /// Slots that pass while it is paused are not made up for.
    pub fn pause_schedule(&self, flow: &str, paused: bool) -> Result<()> {
        let pause = "UPDATE schedules SET paused = ?1, last_slot = ?2 WHERE flow = ?3 AND paused != ?1";
        self.write(|db| db.execute_cached(pause, (paused, clock::now(), flow)).map(drop))
    }
}
