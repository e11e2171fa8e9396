//! The servers that are running, and the messages that replicas send each other.
//!
//! On PostgreSQL, a server holds a lock with its own name. A message is encrypted, and is delivered at most once.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use super::liveness::LivenessLock;
use super::postgres::LockRow;
use super::sql::{Connection, Row};
use super::wake_ups::Topic;
use crate::clock::{self, Millis};
use crate::error::{Error, Result};

const LOCK_PREFIX: &str = "replica ";
/// What a dead replica left behind is deleted after this long.
const RETENTION: Millis = 3_600_000;

pub struct ServerRegistration {
    _row: Option<LockRow>,
    _file: Option<LivenessLock>,
}

impl Store {
    /// Announces that this process resumes waiting runs and takes messages, until the result is dropped.
    pub fn register_as_server(&self) -> Result<ServerRegistration> {
        if !self.is_shared() {
            return Ok(ServerRegistration { _row: None, _file: Some(self.create_liveness_lock("server")?) });
        }
        self.write(|db| {
            db.execute("DELETE FROM locks WHERE expires < ?", [clock::now() - RETENTION])?;
            db.execute("DELETE FROM replica_messages WHERE sent < ?", [clock::now() - RETENTION])
        })?;
        let row = self.try_lock_row(&format!("{LOCK_PREFIX}{}", self.process_name()?))?;
        Ok(ServerRegistration { _row: row, _file: None })
    }

    pub fn has_server(&self) -> bool {
        if self.is_shared() { self.replicas().is_ok_and(|names| !names.is_empty()) } else { self.has_local_server() }
    }

    /// Fails if there is a server, or a process drives a run.
    pub(super) fn check_not_in_use(&self, db: &Connection, has_server: bool) -> Result<()> {
        let is_held = db.query_all("SELECT holder, lease FROM runs WHERE status = 'running'", (), |row| {
            Ok(self.is_held(row.get::<Option<String>>("holder")?.as_deref(), row.get("lease")?))
        })?;
        if has_server || is_held.contains(&true) {
            return Err(Error::invalid("the hub is in use").hint("stop `hubrun serve` and any flow that is running"));
        }
        Ok(())
    }

    /// Returns the process name of each server on PostgreSQL.
    pub fn replicas(&self) -> Result<Vec<String>> {
        let query = "SELECT name FROM locks WHERE starts_with(name, ?) AND expires > ?";
        let locks: Vec<String> = self.read(|db| db.query_all(query, (LOCK_PREFIX, clock::now()), |row| row.get(0)))?;
        let names = locks.iter().filter_map(|lock| lock.strip_prefix(LOCK_PREFIX));
        Ok(names.filter(|name| self.is_alive(name)).map(String::from).collect())
    }

    pub fn send_to_other_replicas(&self, message: &impl Serialize) -> Result<()> {
        let own_name = self.process_name()?;
        let others = Vec::from_iter(self.replicas()?.into_iter().filter(|name| name != own_name));
        self.send_to_replicas(&others, message)
    }

    pub fn send_to_replica(&self, name: &str, message: &impl Serialize) -> Result<()> {
        self.send_to_replicas(&[name.to_owned()], message)
    }

    fn send_to_replicas(&self, recipients: &[String], message: &impl Serialize) -> Result<()> {
        if recipients.is_empty() {
            return Ok(());
        }
        let sealed = self.key.encrypt_json(message)?;
        let send = |db: &Connection, recipient| {
            db.execute("INSERT INTO replica_messages VALUES (?, ?, ?)", (recipient, clock::now(), &sealed)).map(drop)
        };
        self.write(|db| recipients.iter().try_for_each(|recipient| send(db, recipient)))?;
        self.wake(Topic::Messages);
        Ok(())
    }

    /// Returns this replica's messages, oldest first. One that another version of hubrun wrote may be left out.
    pub fn take_replica_messages<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let take = "WITH taken AS (DELETE FROM replica_messages WHERE recipient = ? RETURNING *)
                    SELECT sealed FROM taken ORDER BY rowid";
        let decrypt = |row: &Row| Ok(self.key.decrypt_json(&row.get::<Vec<u8>>(0)?).ok());
        let name = self.process_name()?;
        Ok(self.read(|db| db.query_all(take, [name], decrypt))?.into_iter().flatten().collect())
    }

    /// Waits for word that some replica has a message, or returns at once if it has come since the last wait.
    pub async fn replica_message_sent(&self) {
        self.wake_ups.wait(Topic::Messages).await;
    }
}
