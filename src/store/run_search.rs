//! Finding runs by what people remember of them, and by their links to other records.

use super::sql::{Conditions, Connection, Dialect, json_field};
use super::{Run, Store};
use crate::clock::Millis;
use crate::error::Result;

/// The trigram index cannot find shorter text.
const MIN_INDEXED_CHARS: usize = 3;

#[derive(Default)]
pub struct RunSearch {
    pub flow: Option<String>,
    pub status: Option<String>,
    pub caller: Option<String>,
    pub parent: Option<String>,
    pub since: Option<Millis>,
    pub until: Option<Millis>,
    /// A part of the first 2,000 characters of its masked arguments.
    pub text: Option<String>,
    /// Only runs that are listed after the one with this id.
    pub after: Option<String>,
}

impl RunSearch {
    fn query(&self, db: &Connection, limit: u32) -> Result<(String, Conditions)> {
        let mut conditions = Conditions::default();
        conditions.add("flow = ?", self.flow.as_ref())?;
        conditions.add("status = ?", self.status.as_ref())?;
        conditions.add(&format!("{} = ?", json_field(db, "caller", "name")), self.caller.as_ref())?;
        conditions.add("parent = ?", self.parent.as_ref())?;
        conditions.add("created >= ?", self.since)?;
        conditions.add("created < ?", self.until)?;
        let text = self.text.as_deref();
        let is_indexed =
            db.dialect() == Dialect::Sqlite && text.is_some_and(|text| text.chars().count() >= MIN_INDEXED_CHARS);
        if is_indexed {
            let phrase = text.map(|text| format!("\"{}\"", text.replace('"', "\"\"").replace('\0', " ")));
            conditions.add("run_arguments MATCH ?", phrase)?;
            conditions.add("found.rowid < (SELECT rowid FROM runs WHERE id = ?)", self.after.as_ref())?;
            let query = format!(
                "SELECT runs.* FROM run_arguments AS found CROSS JOIN runs ON runs.rowid = found.rowid
                 WHERE {conditions} ORDER BY found.rowid DESC LIMIT {limit}"
            );
            return Ok((query, conditions));
        }
        conditions.add_search(db.dialect(), &["substr(args, 1, 2000)"], text)?;
        let older = "created <= (SELECT created FROM runs WHERE id = ?)
                     AND (created, rowid) < (SELECT created, rowid FROM runs WHERE id = ?)";
        conditions.add(older, self.after.as_ref())?;
        // The index on `parent` is the better one. This comes last, since SQLite starts from the first lower bound.
        if self.parent.is_none() {
            conditions.add_sql("created > 0");
        }
        Ok((
            format!("SELECT * FROM runs WHERE {conditions} ORDER BY created DESC, rowid DESC LIMIT {limit}"),
            conditions,
        ))
    }
}

impl Store {
    /// Returns the newest first.
    pub fn search_runs(&self, search: &RunSearch, limit: u32) -> Result<Vec<Run>> {
        self.read(|db| {
            let (query, conditions) = search.query(db, limit)?;
            db.query_all(&query, &conditions, Run::read)
        })
    }

    /// Returns the run that the call with this audit row started.
    pub fn run_started_by(&self, call_id: &str) -> Result<Option<Run>> {
        self.read(|db| db.query_first("SELECT * FROM runs WHERE call = ?", [call_id], Run::read))
    }
}
