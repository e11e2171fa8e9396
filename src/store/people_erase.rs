//! Erasing a removed person: what they stored is deleted, and the hub's records of them get a pseudonym.

use regex::Regex;
use serde::Serialize;

use super::people_remove::open_runs_of;
use super::sql::{Connection, Dialect, Row};
use super::{AuditRow, Store, audit, memory_index};
use crate::clock;
use crate::domain::Caller;
use crate::error::{Context, Error, Result};
use crate::value::{Value, json};

/// The tables and columns that hold just a name.
const NAME_COLUMNS: [(&str, &str); 5] = [
    ("audit", "caller"),
    ("call_counts", "caller"),
    ("token_usage", "caller"),
    ("tokens", "name"),
    ("approvals", "decided_by"),
];
/// The fields of the hub's own JSON that hold a name.
const NAME_FIELDS: [&str; 5] = ["name", "caller", "owner", "by", "email"];

#[derive(Serialize)]
pub struct Erasure {
    pub pseudonym: String,
    pub memories: usize,
    pub conversations: usize,
}

impl Store {
    /// Fails while the person has a run that has not ended, since that would record their name again.
    pub fn erase_person(&self, by: &Caller, name: &str) -> Result<Erasure> {
        self.import_audit_files()?;
        let pseudonym = Pseudonym::new(name)?;
        self.write_bulk(|db| {
            if let Some(run) = open_runs_of(db, name)?.first() {
                return Err(Error::failed(format!(
                    "{name} is removed but not erased, since run {run} is still stopping"
                ))
                .hint(format!("repeat this command once `hubrun runs show {run}` says that it has ended")));
            }
            if db.dialect() == Dialect::Sqlite {
                db.query_scalar::<bool>("PRAGMA secure_delete = true", ())?;
            }
            let erasure = Erasure {
                pseudonym: pseudonym.text.clone(),
                memories: delete_memories(db, name)?,
                conversations: delete_conversations(db, name)?,
            };
            db.execute("DELETE FROM identities WHERE name = ?", [name])?;
            db.execute("DELETE FROM links WHERE person = ?", [name])?;
            db.execute("DELETE FROM messaging_requests WHERE person = ?", [name])?;
            pseudonym.apply(db)?;
            audit::insert(db, &AuditRow::action(by, "people-erase", json!(erasure)))?;
            Ok(erasure)
        })
    }
}

/// The audit log has them too, as arguments.
fn delete_memories(db: &Connection, name: &str) -> Result<usize> {
    db.execute(
        "UPDATE audit SET args = '{}' WHERE caller = ? AND tool IN ('capture_thought', 'search_thoughts')",
        [name],
    )?;
    memory_index::remove_all_of(db, name)?;
    db.execute("DELETE FROM thoughts WHERE owner = ?", [name])
}

/// The audit log has their prompts too.
fn delete_conversations(db: &Connection, name: &str) -> Result<usize> {
    db.execute("UPDATE audit SET args = '{}' WHERE caller = ? AND substr(tool, 1, 7) = 'agent__'", [name])?;
    for table in ["conversation_messages", "messaging_threads"] {
        let delete =
            format!("DELETE FROM {table} WHERE conversation IN (SELECT key FROM conversations WHERE owner = ?)");
        db.execute(&delete, [name])?;
    }
    db.execute("DELETE FROM conversations WHERE owner = ?", [name])
}

struct Pseudonym<'a> {
    name: &'a str,
    text: String,
    /// A run of the characters that names have. A longer name that contains this one is a different word.
    word: Regex,
}

impl<'a> Pseudonym<'a> {
    fn new(name: &'a str) -> Result<Self> {
        let pattern = format!(r"(?:[\w@.+-]*[\w@+-])?\.?{}(?:\.?[\w@+-])*", regex::escape(name));
        let word = Regex::new(&pattern).context(|| "the name cannot be searched for")?;
        Ok(Self { name, text: format!("erased-{}", clock::random_hex(4)), word })
    }

    fn apply(&self, db: &Connection) -> Result<()> {
        // These have each address that they signed in with, and their groups.
        db.execute("UPDATE audit SET args = '{}' WHERE caller = ? AND tool = 'hubrun:login'", [self.name])?;
        for (table, column) in NAME_COLUMNS {
            db.execute(&format!("UPDATE {table} SET {column} = ? WHERE {column} = ?"), (&self.text, self.name))?;
        }
        let in_fields = |json: &str| self.in_fields(json);
        let in_error = |json: &str| self.in_error(json);
        self.rewrite(db, "audit", "reason", "true", |text| Ok(self.in_text(text)))?;
        self.rewrite(db, "audit", "args", "tool LIKE 'hubrun:%'", in_fields)?;
        self.rewrite(db, "approvals", "caller", "true", in_fields)?;
        self.rewrite(db, "runs", "caller", "true", in_fields)?;
        self.rewrite(db, "runs", "error", "true", in_error)?;
        // An unfinished run must replay what it recorded.
        let of_ended_run = "run IN (SELECT id FROM runs WHERE ended IS NOT NULL)";
        self.rewrite(db, "steps", "error", of_ended_run, in_error)?;
        self.rewrite(db, "steps", "value", &format!("kind = 'approve' AND {of_ended_run}"), in_fields)
    }

    /// Changes a column in the rows where it contains the name and that meet `condition`.
    fn rewrite(
        &self,
        db: &Connection,
        table: &str,
        column: &str,
        condition: &str,
        change: impl Fn(&str) -> Result<String>,
    ) -> Result<()> {
        let key = if table == "steps" { "run" } else { "id" };
        let position = if db.dialect() == Dialect::Sqlite { "instr" } else { "strpos" };
        let find = format!(
            "SELECT {key}, {column} FROM {table} WHERE ({position}({column}, ?) > 0 OR {position}({column}, ?) > 0) AND {condition}"
        );
        let update = format!("UPDATE {table} SET {column} = ? WHERE {key} = ? AND {column} = ? AND {condition}");
        let quoted = json!(self.name).to_string();
        let read = |row: &Row| Ok((row.get::<String>(0)?, row.get::<String>(1)?));
        for (id, old) in db.query_all(&find, (self.name, &quoted[1..quoted.len() - 1]), read)? {
            let new = change(&old)?;
            if new != old {
                db.execute(&update, (new, id, old))?;
            }
        }
        Ok(())
    }

    fn in_text(&self, text: &str) -> String {
        let replace = |found: &regex::Captures| if &found[0] == self.name { &self.text } else { &found[0] }.to_owned();
        self.word.replace_all(text, replace).into_owned()
    }

    fn in_fields(&self, json: &str) -> Result<String> {
        let Ok(Value::Object(mut fields)) = serde_json::from_str(json) else { return Ok(json.to_owned()) };
        for (field, value) in &mut fields {
            if NAME_FIELDS.contains(&field.as_str()) && *value == self.name {
                *value = self.text.clone().into();
            }
        }
        Ok(Value::Object(fields).to_string())
    }

    fn in_error(&self, json: &str) -> Result<String> {
        let error: Error = serde_json::from_str(json).context(|| "a stored error is damaged")?;
        Ok(json!(error.map_text(|text| self.in_text(text))).to_string())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_whole_name_is_replaced_in_text() {
        let pseudonym = super::Pseudonym { text: "X".into(), ..super::Pseudonym::new("ana").unwrap() };
        let text = "ana, banana, ana@shop.example, ana.b, b.ana, ana-bot, `ana`, by ana. ana's";
        assert_eq!(pseudonym.in_text(text), "X, banana, ana@shop.example, ana.b, b.ana, ana-bot, `X`, by X. X's");
    }
}
