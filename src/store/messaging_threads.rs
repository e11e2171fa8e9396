//! Where the answers of a conversation are sent, and who can be written to.

use super::Store;
use super::messaging_tasks::{self, NewTask};
use super::sql::{Connection, Json, Row, json_column, params};
use crate::clock::{self, Millis};
use crate::domain::{ConversationId, Message, Service, Surface};
use crate::error::Result;
use crate::value::{Value, digest, json};

/// An answer is queued in the transaction that stores it, so it is sent once, whichever process got it.
pub(super) fn queue_if_new_answer(
    db: &Connection,
    id: &ConversationId,
    surface: &Surface,
    message: &Message,
) -> Result<()> {
    if !message.is_answer() || Service::of(surface).is_none() {
        return Ok(());
    }
    let find = "SELECT service, address FROM messaging_threads WHERE conversation = ? AND surface = ?
                AND NOT EXISTS (SELECT 1 FROM conversation_messages WHERE id = ?)";
    let read = |row: &Row| Ok((row.get::<String>("service")?, json_column::<Value>(row, "address")?));
    let Some((service, to)) = db.query_first(find, (id.key(), surface.as_str(), &message.id), read)? else {
        return Ok(());
    };
    let task = json!({ "answer": { "person": id.owner, "conversation": id.name, "message": message.id, "to": to } });
    let (key, queue) = (format!("answer {}", message.id), format!("answers {}", id.key()));
    messaging_tasks::insert(db, &service, &NewTask { key, queue, person: Some(id.owner.name().into()), task })
}

impl Store {
    /// From now on, the conversation's answers to prompts from `surface` are sent to `address`.
    pub fn set_messaging_thread(
        &self,
        id: &ConversationId,
        service: Service,
        surface: &Surface,
        address: &Value,
    ) -> Result<()> {
        let insert = "INSERT INTO messaging_threads VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
        self.write(|db| db.execute(insert, params![id.key(), service.key(), surface.as_str(), Json(address)])).map(drop)
    }

    /// Records that `address` can be written to until `expires`. Returns since when that has been so without a break.
    pub fn open_messaging_window(&self, address: &str, written: Millis, expires: Millis) -> Result<Millis> {
        let upsert = "INSERT INTO messaging_windows VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE
            SET opened = CASE WHEN messaging_windows.expires < ?2 THEN ?2 ELSE messaging_windows.opened END,
                expires = CASE WHEN messaging_windows.expires < ?3 THEN ?3 ELSE messaging_windows.expires END
            RETURNING opened";
        self.write(|db| {
            let opened = db.query_scalar(upsert, (digest([address]), written, expires))?;
            db.execute("UPDATE messaging_tasks SET due = 0 WHERE state = 'unreachable'", ())?;
            Ok(opened.unwrap_or(written))
        })
    }

    pub fn close_messaging_window(&self, address: &str) -> Result<()> {
        self.write(|db| db.execute("DELETE FROM messaging_windows WHERE id = ?", [digest([address])])).map(drop)
    }

    pub fn is_messaging_window_open(&self, address: &str) -> Result<bool> {
        let find = "SELECT true FROM messaging_windows WHERE id = ? AND expires > ?";
        Ok(self.read(|db| db.query_scalar::<bool>(find, (digest([address]), clock::now())))?.is_some())
    }
}
