//! The tasks in the queues. Their JSON is a stored format.

use serde::{Deserialize, Serialize};

use super::adapter::{Address, Attachment};
use crate::clock::Millis;
use crate::domain::ToolFile;
use crate::store::NewTask;
use crate::value::json;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Question(Question),
    Press(Press),
    /// The store queues these.
    Answer(Answer),
    AwaitConnection(AwaitConnection),
    Send(Delivery),
}

/// A message to the hub.
#[derive(Serialize, Deserialize)]
pub struct Question {
    /// Its id in its chat.
    pub id: String,
    pub user: String,
    pub at: Address,
    pub conversation: String,
    pub text: String,
    pub attachments: Vec<Attachment>,
}

/// A press of Approve or Reject.
#[derive(Serialize, Deserialize)]
pub struct Press {
    pub id: String,
    pub user: String,
    /// The button's value.
    pub value: String,
}

/// A message that ends a turn of a stored conversation.
#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub person: String,
    pub conversation: String,
    pub message: String,
    pub to: Address,
}

/// A conversation that goes on when its person has connected an account.
#[derive(Serialize, Deserialize)]
pub struct AwaitConnection {
    pub after: Answer,
    pub app: String,
    pub until: Millis,
}

#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub to: Recipient,
    pub content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipient {
    Chat(Address),
    /// In private, by their name.
    Person(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    File(ToolFile),
    /// The approval with this id.
    Request(String),
    /// What became of it.
    Outcome(String),
}

impl Recipient {
    pub fn user(id: &str) -> Self {
        Self::Chat(Address::of_user(id))
    }

    pub fn person(&self) -> Option<&str> {
        match self {
            Self::Chat(address) => Some(&address.author.as_ref()?.name),
            Self::Person(name) => Some(name),
        }
    }
}

impl Task {
    /// A second task with the same `key` is dropped.
    pub fn with_key(self, key: String) -> NewTask {
        let thread = |at: &Address| format!("{} {}", at.chat, at.thread.as_deref().unwrap_or_default());
        let queue = match &self {
            Self::Question(question) => format!("from {}", thread(&question.at)),
            Self::Press(press) => format!("presses {}", press.user),
            Self::Send(Delivery { to: Recipient::Chat(address), .. }) => format!("in {}", thread(address)),
            Self::Send(Delivery { to: Recipient::Person(name), .. }) => format!("to {name}"),
            Self::Answer(_) | Self::AwaitConnection(_) => key.clone(),
        };
        let person = match &self {
            Self::Send(delivery) => delivery.to.person(),
            Self::AwaitConnection(wait) => Some(wait.after.person.as_str()),
            _ => None,
        };
        NewTask { key, queue, person: person.map(String::from), task: json!(self) }
    }
}

impl Question {
    pub fn key(&self) -> String {
        format!("question {} {}", self.at.chat, self.id)
    }

    pub fn into_task(self) -> NewTask {
        let key = self.key();
        Task::Question(self).with_key(key)
    }
}

impl Press {
    pub fn key(&self) -> String {
        format!("press {} {}", self.user, self.id)
    }

    pub fn into_task(self) -> NewTask {
        let key = self.key();
        Task::Press(self).with_key(key)
    }

    /// Returns the label and the value of each button of a request.
    pub fn buttons(approval: &str) -> [(&'static str, String); 2] {
        [("Approve", format!("approve:{approval}")), ("Reject", format!("reject:{approval}"))]
    }

    /// Returns the approval's id, and whether it is approved.
    pub fn decision(&self) -> Option<(&str, bool)> {
        match self.value.split_once(':')? {
            ("approve", approval) => Some((approval, true)),
            ("reject", approval) => Some((approval, false)),
            _ => None,
        }
    }
}
