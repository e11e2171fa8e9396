//! The work that is still to be done in messaging services, in queues. Whoever works on a queue holds its lock.

use std::time::Duration;

use super::sql::{Connection, Json, Row, json_column, params, string_enum};
use super::{Lock, Store};
use crate::clock::{self, Millis};
use crate::domain::Service;
use crate::error::Result;
use crate::value::{Value, digest};

/// WhatsApp repeats a delivery for up to a week.
const REPEAT_WINDOW: Duration = Duration::from_secs(30 * 86_400);

string_enum! {
    TaskState {
        Ready = "ready",
        /// A task that is found in this state was cut short by a crash.
        Started = "started",
        /// Its recipient has to write first.
        Unreachable = "unreachable",
    }
}

pub struct NewTask {
    /// A second task with this key is dropped, even after the first is done.
    pub key: String,
    pub queue: String,
    /// Whose removal drops it.
    pub person: Option<String>,
    pub task: Value,
}

pub struct StoredTask {
    pub seq: i64,
    pub task: Value,
    pub state: TaskState,
    /// How often it has been put off.
    pub attempts: u32,
    pub due: Millis,
    pub created: Millis,
}

impl StoredTask {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            seq: row.get("seq")?,
            task: json_column(row, "task")?,
            state: row.get("state")?,
            attempts: row.get("attempts")?,
            due: row.get("due")?,
            created: row.get("created")?,
        })
    }
}

fn stored_key(service: &str, key: &str) -> String {
    format!("messaging:{}", digest([service, key]))
}

/// Returns false if it is a repeat.
fn claim_key(db: &Connection, service: &str, key: &str) -> Result<bool> {
    let claim = "INSERT INTO idempotency_keys VALUES (?, NULL, ?) ON CONFLICT DO NOTHING";
    Ok(db.execute(claim, (stored_key(service, key), clock::from_now(REPEAT_WINDOW)))? > 0)
}

pub(super) fn insert(db: &Connection, service: &str, NewTask { key, queue, person, task }: &NewTask) -> Result<()> {
    if claim_key(db, service, key)? {
        let insert = "INSERT INTO messaging_tasks (service, queue, person, task, state, attempts, due, created)
                      VALUES (?, ?, ?, ?, 'ready', 0, 0, ?)";
        db.execute(insert, params![service, queue, person, Json(task), clock::now()])?;
    }
    Ok(())
}

impl Store {
    /// They are on the disk when this returns.
    pub fn add_messaging_tasks(&self, service: Service, tasks: &[NewTask]) -> Result<()> {
        self.write_synced(|db| tasks.iter().try_for_each(|task| insert(db, service.key(), task)))
    }

    /// Returns true for the first use of `key`.
    pub fn claim_messaging_key(&self, service: Service, key: &str) -> Result<bool> {
        self.write(|db| claim_key(db, service.key(), key))
    }

    pub fn is_messaging_key_claimed(&self, service: Service, key: &str) -> Result<bool> {
        let find = "SELECT true FROM idempotency_keys WHERE key = ?";
        Ok(self.read(|db| db.query_scalar::<bool>(find, [stored_key(service.key(), key)]))?.is_some())
    }

    /// Returns the queues whose first task is due, oldest first.
    pub fn due_messaging_queues(&self, service: Service) -> Result<Vec<String>> {
        let query = "SELECT queue FROM messaging_tasks WHERE due <= ?2
                     AND seq IN (SELECT min(seq) FROM messaging_tasks WHERE service = ?1 GROUP BY queue) ORDER BY seq";
        self.read(|db| db.query_all(query, (service.key(), clock::now()), |row| row.get(0)))
    }

    pub async fn lock_messaging_queue(&self, service: Service, queue: &str) -> Result<Lock> {
        self.lock(&digest(["messaging", service.key(), queue])).await
    }

    pub fn first_messaging_task(&self, service: Service, queue: &str) -> Result<Option<StoredTask>> {
        let query = "SELECT * FROM messaging_tasks WHERE queue = ? AND service = ? ORDER BY seq LIMIT 1";
        self.read(|db| db.query_first(query, (queue, service.key()), StoredTask::read))
    }

    pub fn start_messaging_task(&self, seq: i64) -> Result<()> {
        let update = "UPDATE messaging_tasks SET state = 'started' WHERE seq = ?";
        self.write_synced(|db| db.execute(update, [seq])).map(drop)
    }

    pub fn postpone_messaging_task(&self, seq: i64, state: TaskState, delay: Duration) -> Result<()> {
        let update = "UPDATE messaging_tasks SET state = ?, due = ?, attempts = attempts + 1 WHERE seq = ?";
        self.write(|db| db.execute(update, (state, clock::from_now(delay), seq))).map(drop)
    }

    /// A message may have a secret that only its turn finds out to be one.
    pub fn delete_messaging_task(&self, seq: i64) -> Result<()> {
        self.write_erasing(|db| db.execute("DELETE FROM messaging_tasks WHERE seq = ?", [seq])).map(drop)
    }
}
