//! One service as the hub runs it, and what all its tasks share.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::adapter::{Adapter, Attempt, Failure};
use super::markup;
use super::task::{Content, Delivery, Recipient, Task};
use crate::clock;
use crate::domain::{Caller, Principal, Service, ServiceSettings};
use crate::error::{Error, ErrorKind, Result};
use crate::hub::Hub;
use crate::store::{AuditRow, NewTask};
use crate::value::{Value, json};

/// In each process. Later questions wait.
const MAX_TURNS: usize = 32;
const MAX_TURNS_PER_PERSON: usize = 3;

pub struct Messenger {
    pub hub: Hub,
    pub service: Service,
    pub adapter: Box<dyn Adapter>,
    turns: Semaphore,
    turns_by_person: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Messenger {
    pub fn new(hub: &Hub, service: Service, adapter: Box<dyn Adapter>) -> Self {
        Self { hub: hub.clone(), service, adapter, turns: Semaphore::new(MAX_TURNS), turns_by_person: Mutex::default() }
    }

    /// Returns what to hold during the turn. One person's questions never take the place of everyone's.
    pub async fn wait_for_turn(&self, person: &str) -> impl Send {
        let new = || Arc::new(Semaphore::new(MAX_TURNS_PER_PERSON));
        let own = self.turns_by_person.lock().entry(person.into()).or_insert_with(new).clone();
        (own.acquire_owned().await, self.turns.acquire().await)
    }

    /// Returns the settings of the live version.
    pub fn settings(&self) -> ServiceSettings {
        self.hub.snapshot().catalog().settings.messaging.get(&self.service).cloned().unwrap_or_default()
    }

    pub fn caller(&self, person: &str, is_private: bool) -> Caller {
        Caller::on_surface(Principal::Person(person.into()), self.service.surface(is_private))
    }

    /// Returns the name of the person behind a user of the service.
    pub async fn name_of(&self, user: &str) -> Attempt<String> {
        let name = self.adapter.email_of(user).await?.to_lowercase();
        if !is_persons_name(&name) {
            return Err(Failure::Permanent(Error::denied("their mail address cannot be a name")));
        }
        self.check_address(&name).map(|()| name)
    }

    /// Someone whose address changes at the sign-in provider keeps their name, and the address may go to another.
    pub fn check_address(&self, name: &str) -> Attempt<()> {
        match self.hub.store().identity(name)? {
            Some(identity) if identity.email != name => Err(Failure::Permanent(Error::denied(format!(
                "the name {name} belongs to an account that now has another address"
            )))),
            _ => Ok(()),
        }
    }

    /// Returns who a user is. Someone who may not use the hub is told so in private, and audited, once a day.
    pub async fn identify(&self, user: &str, is_private: bool, action: &str) -> Attempt<Option<Caller>> {
        let refusal = match self.name_of(user).await {
            Ok(name) => return Ok(Some(self.caller(&name, is_private))),
            Err(Failure::Permanent(error)) if error.kind() == ErrorKind::Denied => error,
            Err(failure) => return Err(failure.repeatable()),
        };
        let key = format!("refusal {action} {user} {}", clock::now() / 86_400_000);
        if self.hub.store().claim_messaging_key(self.service, &key)? {
            let stranger = Caller::on_surface(Principal::Anonymous, self.service.surface(is_private));
            self.audit(&stranger, action, json!({ "user": user }), &refusal)?;
            let text = "You cannot use this assistant. Whoever runs it can give you access.";
            self.queue(&self.text_tasks(&key, &Recipient::user(user), text))?;
        }
        Ok(None)
    }

    pub fn audit(&self, caller: &Caller, action: &str, details: Value, error: &Error) -> Result<()> {
        let mask = self.hub.mask();
        self.hub.store().record_in_database(
            &AuditRow::action(caller, action, mask.value(details)).refused(&mask.error(error.clone())),
        )
    }

    pub fn queue(&self, tasks: &[NewTask]) -> Result<()> {
        self.hub.store().add_messaging_tasks(self.service, tasks)
    }

    /// Returns the tasks that send Markdown, in as many messages as it takes.
    pub fn text_tasks(&self, key: &str, to: &Recipient, markdown: &str) -> Vec<NewTask> {
        let parts = markup::split(&self.hub.mask().text(&markup::from_markdown(markdown)));
        let to_task = |(index, part)| {
            Task::Send(Delivery { to: to.clone(), content: Content::Text(part) })
                .with_key(format!("{key} text {index}"))
        };
        parts.into_iter().enumerate().map(to_task).collect()
    }
}

/// A service's word for who someone is must never name the owner or a flow.
fn is_persons_name(email: &str) -> bool {
    email.contains('@')
        && !email.contains(char::is_whitespace)
        && matches!(Principal::resembling(email), Principal::Person(_))
}
