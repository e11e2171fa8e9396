//! Sending one message. Neither service can tell a repeat from a new message, so one that may have gone is not sent again.

use super::adapter::{Address, Attempt, Failure, Outgoing};
use super::markup;
use super::messenger::Messenger;
use super::requests::outcome_of;
use super::task::{Content, Delivery, Recipient};
use crate::domain::{Caller, Principal};
use crate::error::{Error, ErrorKind};
use crate::store::{Approval, StoredTask, TaskState};
use crate::value::{Value, escape_control_chars, json};

const MAY_BE_LOST: &str = "My last message may not have arrived. You can read my answers in the console.";

impl Messenger {
    pub async fn deliver(&self, delivery: &Delivery, stored: &StoredTask) -> Attempt<()> {
        let Err(failure) = self.try_to_deliver(delivery, stored).await else { return Ok(()) };
        let who = match &delivery.to {
            Recipient::Person(name) => name,
            Recipient::Chat(address) => delivery.to.person().unwrap_or(&address.chat),
        };
        let reason = self.hub.mask().text(failure.error().message()).into_owned();
        if let Content::Request(id) = &delivery.content {
            self.hub.store().record_sent_request(id, self.service, who, Err(&reason))?;
        }
        let error = Error::failed(format!("{who} could not be reached: {reason}"));
        let is_new = !matches!(failure, Failure::Temporary(..)) && stored.state != TaskState::Unreachable;
        if is_new {
            let sender = Caller::on_surface(Principal::notifier(), self.service.surface(true));
            self.audit(&sender, "message", json!({ "name": who }), &error)?;
        }
        let may_be_lost = matches!(failure, Failure::Uncertain(_)) && stored.state != TaskState::Started;
        if may_be_lost && matches!(&delivery.content, Content::Text(text) if text != MAY_BE_LOST) {
            let key = format!("lost {} {}", stored.seq, stored.created);
            self.queue(&self.text_tasks(&key, &delivery.to, MAY_BE_LOST))?;
        }
        Err(match failure {
            Failure::Temporary(_, delay) => Failure::Temporary(error, delay),
            Failure::Unreachable(_) => Failure::Unreachable(error),
            // A second request is better than none, since only the first decision counts.
            Failure::Uncertain(_) if matches!(delivery.content, Content::Request(_)) && stored.attempts < 3 => {
                Failure::Temporary(error, None)
            }
            Failure::Uncertain(_) | Failure::Permanent(_) => Failure::Permanent(error),
        })
    }

    async fn try_to_deliver(&self, Delivery { to, content }: &Delivery, stored: &StoredTask) -> Attempt<()> {
        match (content, to) {
            (Content::Text(text), _) => self.send_once(to, Outgoing::Text(text), stored).await.map(drop),
            (Content::File(file), _) => self.send_once(to, Outgoing::File(file), stored).await.map(drop),
            (Content::Request(id), Recipient::Person(person)) => self.send_request(id, person, stored).await,
            (Content::Outcome(id), Recipient::Person(person)) => self.send_outcome(id, person, stored).await,
            _ => Ok(()),
        }
    }

    async fn send_once(&self, to: &Recipient, message: Outgoing<'_>, stored: &StoredTask) -> Attempt<Value> {
        if stored.state == TaskState::Started {
            let error = Error::new(
                ErrorKind::Unknown,
                "the hub was stopped while it sent a message, which may not have arrived",
            );
            return Err(Failure::Uncertain(error));
        }
        let address: Address = match to {
            Recipient::Chat(address) => self.check_author(address).await.map(|()| address.clone())?,
            Recipient::Person(name) => {
                self.check_address(name)?;
                self.adapter.address_of(name).await.map_err(Failure::repeatable)?
            }
        };
        self.hub.store().start_messaging_task(stored.seq)?;
        self.adapter.send(&address, message).await
    }

    /// An answer may have waited for days, and its address may be someone else's by now.
    async fn check_author(&self, address: &Address) -> Attempt<()> {
        let Some(author) = address.author.as_ref().filter(|_| address.is_private) else { return Ok(()) };
        let is_theirs = self.name_of(&author.user).await.map_err(Failure::repeatable)? == author.name;
        if is_theirs { Ok(()) } else { Err(Failure::Permanent(Error::denied("their account is now someone else's"))) }
    }

    async fn send_request(&self, id: &str, person: &str, stored: &StoredTask) -> Attempt<()> {
        let is_wanted = |approval: &Approval| approval.is_pending() && self.may_decide(person, approval);
        let Some(approval) = self.find_approval(id)?.filter(is_wanted) else { return Ok(()) };
        let (text, is_whole) = self.describe(&approval);
        let unformatted = markup::from_markdown(&markup::escape_markdown(&text));
        let message =
            if is_whole { Outgoing::Request { approval: id, text: &text } } else { Outgoing::Text(&unformatted) };
        let sent = self.send_once(&Recipient::Person(person.into()), message, stored).await?;
        Ok(self.hub.store().record_sent_request(id, self.service, person, Ok(&sent))?)
    }

    async fn send_outcome(&self, id: &str, person: &str, stored: &StoredTask) -> Attempt<()> {
        let mut sent = self.hub.store().sent_requests(id)?.into_iter();
        let own = sent.find(|sent| sent.service == self.service.key() && sent.person == person);
        let Some(message) = own.and_then(|sent| sent.message) else { return Ok(()) };
        let approval = self.find_approval(id)?;
        let request = approval.as_ref().map_or_else(|| format!("Request {id}"), |approval| self.describe(approval).0);
        let outcome = self.hub.mask().text(&outcome_of(approval.as_ref())).into_owned();
        let outcome = Outgoing::Outcome { message: &message, request: &request, outcome: &outcome };
        self.send_once(&Recipient::Person(person.into()), outcome, stored).await.map(drop)
    }

    /// Returns a request's text, and whether that has all of its arguments. Nobody gets buttons for what they cannot see.
    fn describe(&self, approval: &Approval) -> (String, bool) {
        let heading = format!("{} asks for approval of {:.200}.", approval.caller.name(), approval.subject());
        // As JSON, no value can pass for another line.
        let arguments = match approval.args.as_object() {
            Some(fields) => fields.iter().map(|(name, value)| format!("{}: {value}\n", name.escape_debug())).collect(),
            None => format!("{}\n", approval.args),
        };
        let link = format!("{}/approvals/{}", self.hub.store().console_url(), approval.id);
        let clean = |text: String| self.hub.mask().text(&escape_control_chars(&text)).replace('`', "\\u0060");
        let whole = clean(format!("{heading}\n\n{arguments}\n{link}"));
        if markup::width(&whole) <= self.adapter.max_request_width() {
            return (whole, true);
        }
        (clean(format!("{heading} It is too long to show here. Decide it at {link}")), false)
    }
}
