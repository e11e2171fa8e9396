//! The calls that conversations wait for.

use super::sql::{Json, Row, params};
use super::{Store, StoredValue};
use crate::clock;
use crate::domain::{ConversationId, HeldCall};
use crate::error::{Context, Result};
use crate::secrets::Mask;
use crate::value::{Value, json};

/// The held calls whose run has ended, or whose approval is no longer pending at the time `?1`.
const DUE_CALLS: &str = "held_calls JOIN conversations ON key = conversation WHERE CASE WHEN is_run = 1
    THEN NOT EXISTS (SELECT 1 FROM runs WHERE id = held_calls.waits_for AND ended IS NULL)
    ELSE NOT EXISTS (SELECT 1 FROM approvals WHERE id = held_calls.waits_for AND status = 'pending' AND expires > ?1) END";

pub struct DueCall {
    /// The id of its approval or run.
    pub waits_for: String,
    call: StoredValue,
}

impl DueCall {
    pub fn masked(&self) -> Result<HeldCall> {
        parse_held_call(self.call.masked.clone())
    }
}

impl Store {
    /// If a model repeats a call that is held, the conversation still waits for it only once.
    pub fn add_held_call(&self, id: &ConversationId, held: &HeldCall, masked_args: Value, mask: &Mask) -> Result<()> {
        let masked = HeldCall { args: masked_args, ..held.clone() };
        let stored = self.encrypt_value_as(&json!(held), json!(masked), mask)?;
        let (call, is_run) = (Json(&stored.masked), held.run.is_some());
        self.write_synced(|db| {
            for waits_for in held.waits_for() {
                let insert = "INSERT INTO held_calls VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
                db.execute(insert, params![id.key(), waits_for, is_run, clock::now(), call, stored.sealed])?;
            }
            Ok(())
        })
    }

    /// Stops waiting for these approvals or runs.
    pub fn remove_waits(&self, id: &ConversationId, waits_for: &[String]) -> Result<()> {
        self.write(|db| {
            for one in waits_for {
                db.execute("DELETE FROM held_calls WHERE conversation = ? AND waits_for = ?", (id.key(), one))?;
            }
            Ok(())
        })
    }

    /// Returns the ids of the approvals and runs that a conversation waits for.
    pub fn conversation_waits(&self, id: &ConversationId) -> Result<Vec<String>> {
        let query = "SELECT waits_for FROM held_calls WHERE conversation = ? ORDER BY created";
        self.read(|db| db.query_all(query, [id.key()], |row| row.get(0)))
    }

    /// Whether a conversation will make the call that this approval is for.
    pub fn is_awaited_by_conversation(&self, approval_id: &str) -> Result<bool> {
        let query = "SELECT true FROM held_calls WHERE waits_for = ? LIMIT 1";
        Ok(self.read(|db| db.query_scalar::<bool>(query, [approval_id]))?.is_some())
    }

    /// Returns the conversations that can go on.
    pub fn due_conversations(&self) -> Result<Vec<ConversationId>> {
        let read = |row: &Row| Ok(ConversationId { owner: row.get::<String>(0)?.into(), name: row.get(1)? });
        self.read(|db| db.query_all(&format!("SELECT DISTINCT owner, name FROM {DUE_CALLS}"), [clock::now()], read))
    }

    pub fn oldest_due_call(&self, id: &ConversationId) -> Result<Option<DueCall>> {
        let query =
            format!("SELECT held_calls.* FROM {DUE_CALLS} AND conversation = ?2 ORDER BY held_calls.created LIMIT 1");
        let read = |row: &Row| {
            Ok(DueCall { waits_for: row.get("waits_for")?, call: StoredValue::read(row, "call", "sealed")? })
        };
        self.read(|db| db.query_first(&query, (clock::now(), id.key()), read))
    }

    pub fn decrypt_held_call(&self, due: &DueCall, mask: &Mask) -> Result<HeldCall> {
        parse_held_call(self.decrypt_value(&due.call, mask)?)
    }
}

fn parse_held_call(stored: Value) -> Result<HeldCall> {
    serde_json::from_value(stored).context(|| "a stored call is damaged")
}
