//! Which approvals have been sent to whom in a messaging service.

use std::time::Duration;

use serde::Serialize;

use super::messaging_tasks::{self, NewTask};
use super::sql::{Json, Row, json_column, params};
use super::{Approval, Store};
use crate::clock;
use crate::domain::Service;
use crate::error::Result;
use crate::value::{Value, digest};

const RETENTION: Duration = Duration::from_secs(30 * 86_400);
const BATCH: u32 = 100;

#[derive(Serialize)]
pub struct SentRequest {
    pub service: String,
    pub person: String,
    /// What identifies its message, once there is one.
    pub message: Option<Value>,
    pub problem: Option<String>,
}

impl SentRequest {
    fn read(row: &Row) -> Result<Self> {
        let (service, person, problem) = (row.get("service")?, row.get("person")?, row.get("problem")?);
        Ok(Self { service, person, message: json_column(row, "message")?, problem })
    }
}

fn id_of(approval: &str, service: Service, person: &str) -> String {
    digest([approval, service.key(), person])
}

impl Store {
    /// Returns pending approvals that the service has not taken up.
    pub fn unannounced_approvals(&self, service: Service) -> Result<Vec<Approval>> {
        let query = format!(
            "SELECT * FROM approvals WHERE status = 'pending' AND expires > ?
             AND NOT EXISTS (SELECT 1 FROM messaging_requests WHERE approval = approvals.id AND service = ?)
             ORDER BY created LIMIT {BATCH}"
        );
        self.read(|db| db.query_all(&query, (clock::now(), service.key()), Approval::read))
    }

    pub fn announce_approval(
        &self,
        approval: &str,
        service: Service,
        people: &[String],
        tasks: &[NewTask],
    ) -> Result<()> {
        let insert = "INSERT INTO messaging_requests VALUES (?, ?, ?, ?, NULL, NULL, NULL) ON CONFLICT DO NOTHING";
        self.write(|db| {
            for person in [""].into_iter().chain(people.iter().map(String::as_str)) {
                // Another replica has been first.
                if db.execute(insert, params![id_of(approval, service, person), approval, service.key(), person])? == 0
                {
                    return Ok(());
                }
            }
            tasks.iter().try_for_each(|task| messaging_tasks::insert(db, service.key(), task))
        })
    }

    /// Returns the ids of those that the service has taken up, and that have since been decided, or are gone.
    pub fn settled_approvals(&self, service: Service) -> Result<Vec<String>> {
        let query = format!(
            "SELECT approval FROM messaging_requests AS request WHERE service = ? AND person = '' AND expires IS NULL
             AND NOT EXISTS (SELECT 1 FROM approvals WHERE id = request.approval AND status = 'pending' AND expires > ?)
             LIMIT {BATCH}"
        );
        self.read(|db| db.query_all(&query, (service.key(), clock::now()), |row| row.get(0)))
    }

    pub fn close_announcement(&self, approval: &str, service: Service, tasks: &[NewTask]) -> Result<()> {
        self.write(|db| {
            let close = "UPDATE messaging_requests SET expires = ? WHERE approval = ? AND service = ?";
            db.execute(close, (clock::from_now(RETENTION), approval, service.key()))?;
            tasks.iter().try_for_each(|task| messaging_tasks::insert(db, service.key(), task))
        })
    }

    pub fn sent_requests(&self, approval: &str) -> Result<Vec<SentRequest>> {
        let query = "SELECT * FROM messaging_requests WHERE approval = ? AND person != '' ORDER BY service, person";
        self.read(|db| db.query_all(query, [approval], SentRequest::read))
    }

    /// Records the message that a person has got, or why they have none.
    pub fn record_sent_request(
        &self,
        approval: &str,
        service: Service,
        person: &str,
        outcome: Result<&Value, &str>,
    ) -> Result<()> {
        let update = "UPDATE messaging_requests SET message = ?, problem = ? WHERE id = ?";
        let id = id_of(approval, service, person);
        self.write(|db| db.execute(update, params![outcome.ok().map(Json), outcome.err(), id])).map(drop)
    }

    /// For a message that the service accepted, and then could not deliver. Returns a request's approval and person.
    pub fn record_undelivered_request(&self, message: &Value, problem: &str) -> Result<Option<(String, String)>> {
        let update =
            "UPDATE messaging_requests SET message = NULL, problem = ? WHERE message = ? RETURNING approval, person";
        self.write(|db| db.query_first(update, (problem, Json(message)), |row| Ok((row.get(0)?, row.get(1)?))))
    }
}
