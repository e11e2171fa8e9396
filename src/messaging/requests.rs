//! Sending approvals to those who may decide them, taking their decisions, and saying what became of each.

use super::adapter::Attempt;
use super::markup::escape_markdown;
use super::messenger::Messenger;
use super::task::{Content, Delivery, Press, Recipient, Task};
use crate::access::Permissions;
use crate::domain::{Caller, Principal, Service};
use crate::error::{Error, ErrorKind, Result};
use crate::hub;
use crate::store::{Approval, ApprovalStatus, NewTask};
use crate::value::json;

impl Messenger {
    /// Queues the messages for approvals that are new, and for those that are no longer pending.
    pub fn follow_approvals(&self) -> Result<()> {
        let store = self.hub.store();
        if self.settings().approvals {
            for approval in store.unannounced_approvals(self.service)? {
                let people = self.deciders_of(&approval)?;
                if people.is_empty() && approval.by.is_some() {
                    let (service, id) = (self.service.name(), &approval.id);
                    tracing::warn!(
                        "{service}: request {id} is sent to nobody: an approver's name must be a mail address"
                    );
                }
                let tasks =
                    Vec::from_iter(people.iter().map(|person| task(person, "request", &approval.id, Content::Request)));
                store.announce_approval(&approval.id, self.service, &people, &tasks)?;
            }
        }
        for id in store.settled_approvals(self.service)? {
            let sent = store.sent_requests(&id)?.into_iter().filter(|sent| sent.service == self.service.key());
            let mut tasks: Vec<_> = sent.map(|sent| task(&sent.person, "outcome", &id, Content::Outcome)).collect();
            tasks.extend(self.find_approval(&id)?.iter().flat_map(|approval| self.tell_requester(approval)));
            store.close_announcement(&id, self.service, &tasks)?;
        }
        Ok(())
    }

    /// An approval is deleted with its run.
    pub fn find_approval(&self, id: &str) -> Result<Option<Approval>> {
        match self.hub.store().approval(id) {
            Err(error) if error.kind() == ErrorKind::Invalid => Ok(None),
            found => found.map(Some),
        }
    }

    /// `approvals = true` makes permissions count for deciding, without opening restricted tools there.
    fn permissions<'a>(&'a self, caller: &'a Caller) -> Permissions<'a> {
        Permissions::without_settings(caller, &**self.hub.store())
    }

    pub fn may_decide(&self, person: &str, approval: &Approval) -> bool {
        let caller = self.caller(person, true);
        self.settings().approvals
            && self.permissions(&caller).may_decide(&approval.caller, approval.by.as_deref()).is_ok()
    }

    /// Someone who confirms their own call is asked only where they made it.
    fn deciders_of(&self, approval: &Approval) -> Result<Vec<String>> {
        let mut people: Vec<_> = match approval.by {
            Some(_) => self.hub.store().people()?.into_keys().collect(),
            None if Service::of(&approval.caller.surface) == Some(self.service) => vec![approval.caller.name().into()],
            None => Vec::new(),
        };
        people.retain(|person| {
            person.contains('@') && *person == person.to_lowercase() && self.may_decide(person, approval)
        });
        Ok(people)
    }

    /// A conversation that waits for the call itself says so in its thread.
    fn tell_requester(&self, approval: &Approval) -> Vec<NewTask> {
        let Principal::Person(requester) = &approval.caller.principal else { return Vec::new() };
        let is_told = match Service::of(&approval.caller.surface) {
            Some(service) => service != self.service || approval.run.is_none(),
            None => !requester.contains('@'),
        };
        if is_told || approval.decided_by.as_ref() == Some(requester) {
            return Vec::new();
        }
        let text = escape_markdown(&format!("Your request for {}: {}", approval.subject(), outcome_of(Some(approval))));
        self.text_tasks(&format!("requester {}", approval.id), &Recipient::Person(requester.clone()), &text)
    }

    pub async fn decide(&self, press: &Press) -> Attempt<()> {
        let Some((id, approved)) = press.decision() else { return Ok(()) };
        let action = if approved { "approve" } else { "reject" };
        let Some(caller) = self.identify(&press.user, true, action).await? else { return Ok(()) };
        let permissions = self.permissions(&caller);
        let result = if self.settings().approvals {
            hub::decide(self.hub.store(), id, &permissions, approved, None)
        } else {
            let refusal = Error::denied(format!("the hub takes no decisions from {}", self.service.name()));
            self.audit(&caller, action, json!({ "approval": id }), &refusal)?;
            Err(refusal)
        };
        let Err(refusal) = result else { return Ok(()) };
        if refusal.kind() == ErrorKind::Failed {
            return Err(refusal.into());
        }
        let text = match self.find_approval(id)? {
            // Their own press has come twice, and the request's message says what they decided.
            Some(approval)
                if approval.decided_by.as_deref() == Some(caller.name())
                    && (approval.status == ApprovalStatus::Approved) == approved =>
            {
                return Ok(());
            }
            Some(approval) if permissions.may_see_approval(&approval.caller, approval.by.as_deref()) => {
                refusal.message()
            }
            _ => "you cannot decide this request",
        };
        let text = escape_markdown(&format!("Nothing was decided: {text}."));
        Ok(self.queue(&self.text_tasks(&press.key(), &Recipient::user(&press.user), &text))?)
    }
}

fn task(person: &str, kind: &str, approval: &str, content: fn(String) -> Content) -> NewTask {
    let delivery = Delivery { to: Recipient::Person(person.into()), content: content(approval.into()) };
    Task::Send(delivery).with_key(format!("{kind} {approval} {person}"))
}

pub fn outcome_of(approval: Option<&Approval>) -> String {
    let Some(approval) = approval else { return "No longer needed.".into() };
    let decider = approval.decided_by.as_deref().unwrap_or_default();
    let note = approval.note.as_ref().map_or(String::new(), |note| format!(" Note: {note:.500}"));
    match approval.status {
        ApprovalStatus::Approved => format!("Approved by {decider}.{note}"),
        ApprovalStatus::Rejected => format!("Rejected by {decider}.{note}"),
        ApprovalStatus::Closed if approval.is_withdrawn() => format!("Withdrawn by {decider}."),
        ApprovalStatus::Closed => "No longer needed.".into(),
        ApprovalStatus::Pending => "Expired.".into(),
    }
}
