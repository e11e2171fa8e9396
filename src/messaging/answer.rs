//! An agent's answer becomes messages: its text, its tools' files, and a private link to connect an account.

use std::sync::LazyLock;

use regex::Regex;

use super::markup;
use super::messenger::Messenger;
use super::task::{Answer, AwaitConnection, Content, Delivery, Recipient, Task};
use crate::clock;
use crate::domain::{Caller, ConversationId, Message, Role, Settings, ToolFile, ToolImage};
use crate::error::{ErrorKind, Result};
use crate::store::NewTask;
use crate::value::digest;

/// Of more, the last ones are sent.
const MAX_FILES: usize = 5;
const ASK_IN_PRIVATE: &str = "Some tools cannot be used in a channel. Ask me in a direct message.";
/// The time that a person has at the provider, after they have opened their link.
const SIGN_IN_TIME: i64 = 600_000;

static CONNECT_LINK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"https?://[^\s/]+/connect/([0-9a-f]{40})").expect("the pattern is valid"));

impl Messenger {
    pub fn queue_answer(&self, answer: &Answer) -> Result<()> {
        let caller = self.caller(&answer.person, answer.to.is_private);
        let id = ConversationId::new(&caller, &answer.conversation)?;
        let (key, to) = (format!("answer {}", answer.message), Recipient::Chat(answer.to.clone()));
        // Its person may have carried it on in the console, where more is allowed.
        match self.hub.open_conversation(&caller, &id) {
            Err(error) if error.kind() == ErrorKind::Denied => {
                return self.queue(&self.text_tasks(
                    &key,
                    &to,
                    "This conversation has gone on in the console. The answer is there.",
                ));
            }
            other => other?,
        };
        let messages = self.hub.store().conversation_messages(&id)?;
        let Some(end) = messages.iter().position(|message| message.id == answer.message) else { return Ok(()) };
        let start = messages[..end].iter().rposition(Message::is_answer).map_or(0, |earlier| earlier + 1);
        let turn = &messages[start..=end];

        let mut text = self.text_of(turn, &caller, answer.to.is_private);
        let connecting = self.connection_tasks(turn, answer, &text)?;
        if !answer.to.is_private {
            text = CONNECT_LINK.replace_all(&text, "the link that I have sent you in private").into_owned();
        }
        let mut tasks = self.text_tasks(&key, &to, &text);
        for (index, file) in files_of(turn).into_iter().enumerate() {
            tasks.push(
                Task::Send(Delivery { to: to.clone(), content: Content::File(file) })
                    .with_key(format!("{key} file {index}")),
            );
        }
        tasks.extend(connecting);
        self.queue(&tasks)
    }

    /// The hub's own notices come first, so that a decision is reported whatever the model makes of it.
    fn text_of(&self, turn: &[Message], caller: &Caller, is_private: bool) -> String {
        let notices = turn.iter().filter(|message| message.role == Role::Notice && !message.is_omitted);
        let mut paragraphs: Vec<_> =
            notices.map(|notice| format!("> {}", markup::escape_markdown(&notice.text))).collect();
        paragraphs.extend(
            turn.last()
                .map(|answer| if answer.text.trim().is_empty() { "(no text)".into() } else { answer.text.clone() }),
        );
        let was_refused =
            turn.iter().flat_map(Message::results).any(|(_, result)| result.error == Some(ErrorKind::Denied));
        // After a notice, the refusal is a rejection.
        let was_asked = turn.first().is_some_and(|first| first.role == Role::User);
        if was_refused && was_asked && !is_private && !self.hub.snapshot().permissions(caller).is_on_trusted_surface() {
            paragraphs.push(ASK_IN_PRIVATE.into());
        }
        paragraphs.join("\n\n")
    }

    /// A link is sent as it was made, unless the model has passed it on in private.
    fn connection_tasks(&self, turn: &[Message], answer: &Answer, text: &str) -> Result<Vec<NewTask>> {
        let store = self.hub.store();
        let lifetime = self.hub.snapshot().catalog().settings.connect.unwrap_or(Settings::CONNECT_LINK_LIFETIME);
        let mut tasks = Vec::new();
        for found in
            turn.iter().flat_map(Message::results).flat_map(|(_, result)| CONNECT_LINK.captures_iter(&result.text))
        {
            let code = &found[1];
            let Some(app) = store.link(code)?.filter(|link| link.person == answer.person).and_then(|link| link.app)
            else {
                continue;
            };
            let (key, link) = (format!("link {code}"), format!("{}/connect/{code}", store.console_url()));
            if !answer.to.is_private || !text.contains(&link) {
                let to = if answer.to.is_private {
                    Recipient::Chat(answer.to.clone())
                } else {
                    Recipient::Person(answer.person.clone())
                };
                tasks.extend(self.text_tasks(
                    &key,
                    &to,
                    &format!("To connect {}, open <{link}>", markup::escape_markdown(&app)),
                ));
            }
            let wait = AwaitConnection { after: answer.clone(), app, until: clock::from_now(lifetime) + SIGN_IN_TIME };
            tasks.push(Task::AwaitConnection(wait).with_key(format!("connection {}", digest([code]))));
        }
        Ok(tasks)
    }
}

fn files_of(turn: &[Message]) -> Vec<ToolFile> {
    let of_image = |ToolImage { mime_type, base64 }: &ToolImage| ToolFile {
        name: mime_type.replace('/', "."),
        mime_type: mime_type.clone(),
        base64: base64.clone(),
    };
    let results = turn.iter().flat_map(Message::results);
    let mut files: Vec<_> =
        results.flat_map(|(_, result)| result.images.iter().map(of_image).chain(result.files.clone())).collect();
    files.split_off(files.len().saturating_sub(MAX_FILES))
}
