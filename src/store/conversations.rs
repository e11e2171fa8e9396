//! Conversations with agents, and their messages. Whoever changes one holds its lock.

use serde::Serialize;

use super::sql::{Json, Row, json_column, params};
use super::{AuditRow, Lock, Store, StoredValue, audit, messaging_threads};
use crate::clock::{self, Millis};
use crate::domain::{Caller, ConversationId, Message, Principal, Role, Surface};
use crate::error::{Context, Error, Result};
use crate::secrets::Mask;
use crate::value::json;

const SELECT_CONVERSATIONS: &str = "SELECT *,
    (SELECT message FROM conversation_messages WHERE conversation = key ORDER BY seq LIMIT 1) AS first_message
    FROM conversations";
const MAX_TITLE_LENGTH: usize = 80;

#[derive(Serialize)]
pub struct Conversation {
    pub name: String,
    /// The start of its first prompt, unless it has been renamed.
    pub title: String,
    /// Who got the last prompt.
    pub agent: Option<String>,
    pub team: Option<String>,
    /// The surface that it has been used on, unless there are several.
    #[serde(skip)]
    pub surface: Option<Surface>,
    #[serde(serialize_with = "clock::serialize")]
    pub created: Millis,
    #[serde(serialize_with = "clock::serialize")]
    pub updated: Millis,
}

impl Conversation {
    /// Makes a caller who names no agent or team go on with this conversation's.
    pub fn supply_agent(self, caller: &mut Caller) {
        if caller.agent.is_none() && caller.team.is_none() {
            caller.agent = self.agent;
            caller.team = self.team;
        }
    }

    fn read(row: &Row) -> Result<Self> {
        let first_message: Option<Message> = json_column(row, "first_message")?;
        let title: Option<String> = row.get("title")?;
        let first_line = first_message.as_ref().and_then(|message| message.text.trim().lines().next());
        Ok(Self {
            name: row.get("name")?,
            title: title.as_deref().or(first_line).unwrap_or_default().chars().take(MAX_TITLE_LENGTH).collect(),
            agent: row.get("agent")?,
            team: row.get("team")?,
            surface: row.get::<Option<String>>("surface")?.map(Surface::from),
            created: row.get("created")?,
            updated: row.get("updated")?,
        })
    }
}

impl Store {
    /// Waits for the turn that is under way, in this process or another.
    pub async fn lock_conversation(&self, id: &ConversationId) -> Result<Lock> {
        self.lock(&id.key()).await
    }

    /// Returns the most recently used first.
    pub fn conversations_of(&self, owner: &Principal, limit: u32) -> Result<Vec<Conversation>> {
        let query = format!("{SELECT_CONVERSATIONS} WHERE owner = ? ORDER BY updated DESC, name LIMIT ?");
        self.read(|db| db.query_all(&query, (owner.name(), limit), Conversation::read))
    }

    pub fn find_conversation(&self, id: &ConversationId) -> Result<Option<Conversation>> {
        self.read(|db| db.query_first(&format!("{SELECT_CONVERSATIONS} WHERE key = ?"), [id.key()], Conversation::read))
    }

    pub fn conversation(&self, id: &ConversationId) -> Result<Conversation> {
        self.find_conversation(id)?.ok_or_else(|| {
            Error::invalid(format!("{} has no conversation \"{}\"", id.owner, id.name))
                .hint("`hubrun conversations` lists them")
        })
    }

    /// Returns all its messages in their masked form, oldest first.
    pub fn conversation_messages(&self, id: &ConversationId) -> Result<Vec<Message>> {
        let query = "SELECT message FROM conversation_messages WHERE conversation = ? ORDER BY seq";
        self.read(|db| db.query_all(query, [id.key()], |row| json_column(row, "message")))
    }

    pub fn has_message(&self, message_id: &str) -> Result<bool> {
        let find = "SELECT true FROM conversation_messages WHERE id = ?";
        Ok(self.read(|db| db.query_scalar::<bool>(find, [message_id]))?.is_some())
    }

    /// Returns all its messages decrypted, and adds their secrets to `mask`.
    pub fn load_messages(&self, id: &ConversationId, mask: &Mask) -> Result<Vec<Message>> {
        let query = "SELECT * FROM conversation_messages WHERE conversation = ? ORDER BY seq";
        let rows =
            self.read(|db| db.query_all(query, [id.key()], |row| StoredValue::read(row, "message", "sealed")))?;
        let decrypt = |stored: &StoredValue| {
            serde_json::from_value(self.decrypt_value(stored, mask)?).context(|| "a stored message is damaged")
        };
        rows.iter().map(decrypt).collect()
    }

    /// Appends the messages that are new, and replaces the others. It creates the conversation if necessary.
    pub fn save_messages(
        &self,
        id: &ConversationId,
        caller: &Caller,
        messages: &[&Message],
        mask: &Mask,
    ) -> Result<()> {
        let encrypt = |message: &&Message| self.encrypt_value_as(&json!(message), json!(message.masked(mask)), mask);
        let rows = messages.iter().map(encrypt).collect::<Result<Vec<_>>>()?;
        let key = id.key();
        let has_prompt = messages.iter().any(|message| message.role == Role::User);
        self.write_erasing(|db| {
            db.execute(
                "INSERT INTO conversations VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7, NULL)
                 ON CONFLICT (key) DO UPDATE
                 SET updated = ?7, surface = CASE WHEN conversations.surface = ?6 THEN ?6 END",
                params![
                    key,
                    id.owner.name(),
                    id.name,
                    caller.agent,
                    caller.team,
                    caller.surface.as_str(),
                    clock::now()
                ],
            )?;
            if has_prompt {
                let update = "UPDATE conversations SET agent = ?, team = ? WHERE key = ?";
                db.execute(update, params![caller.agent, caller.team, key])?;
            }
            for (message, row) in messages.iter().zip(&rows) {
                messaging_threads::queue_if_new_answer(db, id, &caller.surface, message)?;
                db.execute(
                    "INSERT INTO conversation_messages (id, conversation, message, sealed) VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT (id) DO UPDATE SET message = ?3, sealed = ?4",
                    params![message.id, key, Json(&row.masked), row.sealed],
                )?;
            }
            Ok(())
        })
    }

    /// Without a title, it is named by its first prompt again.
    pub fn rename_conversation(&self, id: &ConversationId, title: Option<&str>) -> Result<()> {
        let title = title.map(|title| title.chars().take(MAX_TITLE_LENGTH).collect::<String>());
        self.write_erasing(|db| db.execute("UPDATE conversations SET title = ? WHERE key = ?", (&title, id.key())))
            .map(drop)
    }

    pub async fn delete_conversation(&self, by: &Caller, id: &ConversationId) -> Result<Conversation> {
        let _lock = self.lock_conversation(id).await?;
        let conversation = self.conversation(id)?;
        self.write_erasing(|db| {
            db.execute("DELETE FROM conversation_messages WHERE conversation = ?", [id.key()])?;
            db.execute("DELETE FROM messaging_threads WHERE conversation = ?", [id.key()])?;
            db.execute("DELETE FROM held_calls WHERE conversation = ?", [id.key()])?;
            db.execute("DELETE FROM conversations WHERE key = ?", [id.key()])?;
            audit::insert(db, &AuditRow::action(by, "conversation-delete", json!({ "name": id.name })))
        })?;
        Ok(conversation)
    }
}
