//! Copying the database out and back in, while other processes use it.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use tempfile::NamedTempFile;

use super::database::DATABASE_FILE;
use super::migrations::{format_version, migrate};
use super::sql::{Json, Statements};
use super::{AuditRow, Store, audit};
use crate::clock;
use crate::domain::{Caller, Layout};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::value::json;

/// What is added to and not replaced: the audit log loses no row, and a revoked token stays so.
const MERGED: &str = "
    INSERT INTO audit (id, parent, time, caller, surface, agent, team, flow, tool, source, args, outcome, reason, duration_ms)
        SELECT id, parent, time, caller, surface, agent, team, flow, tool, source, args, outcome, reason, duration_ms
        FROM backup.audit WHERE id NOT IN (SELECT id FROM main.audit) ORDER BY seq;
    DELETE FROM main.tokens WHERE revoked IS NULL;
    INSERT OR IGNORE INTO main.tokens SELECT * FROM backup.tokens;";
const NOT_REPLACED: &str = "'audit', 'audit_files', 'tokens'";
/// Links may have been used since, and visits ended. The word index holds no text, so it is made anew.
const AFTERWARDS: &str = "
    DELETE FROM main.links;
    DELETE FROM main.visits;
    INSERT INTO main.thought_words (thought_words) VALUES ('delete-all');
    INSERT INTO main.thought_words (rowid, text, tags) SELECT seq, text, tags FROM main.thoughts;";

pub struct Restored {
    pub approvals_voided: usize,
    pub runs_stopped: usize,
    /// Where the database as it was before is kept.
    pub previous: PathBuf,
}

impl Store {
    /// It replaces an earlier backup, and no other file. Gives the size.
    pub fn back_up(&self, to: &Path) -> Result<u64> {
        let cannot = || format!("cannot write {}", to.display());
        let is_folded = self.import_audit_files().is_ok();
        if to.metadata().is_ok_and(|about| about.len() > 0) {
            self.may_replace(to)?;
        }
        let draft = std::path::absolute(to).and_then(|to| NamedTempFile::new_in(to.parent().unwrap_or(&to)));
        let draft = draft.context(cannot)?;
        self.read(|db| copy(db, draft.path()))?;
        if !is_folded {
            self.import_audit_files_into(&mut Connection::open(draft.path())?)?;
        }
        let file = draft.as_file().sync_all().and_then(|()| Ok(draft.persist(to)?));
        Ok(file.and_then(|file| file.metadata()).context(cannot)?.len())
    }

    fn may_replace(&self, file: &Path) -> Result<()> {
        let is_live =
            file.canonicalize().is_ok_and(|real| real.ends_with(Path::new(Layout::STATE_FOLDER).join(DATABASE_FILE)));
        let has_history =
            |db: &Connection| Ok(db.query_scalar::<bool>("SELECT true FROM audit LIMIT 1", [])?.is_some());
        let why_not = match open(file) {
            Ok(_) if is_live => "is a hub's own database, not a backup",
            Ok(earlier) if has_history(&earlier)? && !self.read(|db| has_history(db))? => {
                "holds state, while the hub has none"
            }
            Ok(_) => return Ok(()),
            Err(_) => "exists, and is not a backup",
        };
        Err(Error::invalid(format!("{} {why_not}", file.display())).hint("name a new file"))
    }

    /// One transaction, so a server sees the old state or the restored one.
    pub fn restore(&self, by: &Caller, from: &Path) -> Result<Restored> {
        let (backup, cannot) = (open(from)?, || "cannot restore");
        check_whole(&backup).map_err(|error| error.with_kind(ErrorKind::Invalid).about(from.display()))?;
        let current = NamedTempFile::new_in(&self.folder).context(cannot)?;
        copy(&backup, current.path())?;
        migrate(&mut Connection::open(current.path())?)?;

        let previous = self.set_aside()?;
        let mut db = self.connect()?;
        db.pragma_update(None, "synchronous", "FULL")?;
        db.execute("ATTACH ? AS backup", [current.path().to_string_lossy()])?;
        let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let tables = format!(
            "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'
             AND name NOT LIKE 'sqlite%' AND name NOT IN ({NOT_REPLACED})"
        );
        for table in db.query_all(&tables, [], |row| row.get::<_, String>(0))? {
            db.execute_batch(&format!(
                "DELETE FROM main.{table}; INSERT INTO main.{table} SELECT * FROM backup.{table}"
            ))?;
        }
        db.execute_batch(MERGED)?;
        db.execute_batch(AFTERWARDS)?;
        let (approvals_voided, runs_stopped) = stop_old_work(&db)?;
        let details = json!({ "file": from.file_name().map(|name| name.to_string_lossy()) });
        audit::insert(&db, &AuditRow::action(by, "restore", details))?;
        db.commit()?;
        Ok(Restored { approvals_voided, runs_stopped, previous })
    }

    /// Keeps today's database under another name. One that is damaged is moved there, so that a new one is made.
    fn set_aside(&self) -> Result<PathBuf> {
        let (own, aside) =
            (self.folder.join(DATABASE_FILE), self.folder.join(format!("before-restore-{}.db", clock::now())));
        if Connection::open(&own).is_ok_and(|db| damage(&db).is_ok_and(|damage| damage.is_some())) {
            self.idle_connections.lock().clear();
            let ending_in = |file: &Path, ending: &str| file.with_extension(format!("db{ending}"));
            ["-wal", "-shm"].iter().for_each(|end| _ = fs::rename(ending_in(&own, end), ending_in(&aside, end)));
            fs::rename(own, &aside).context(|| "cannot move the damaged database away")?;
        } else {
            self.back_up(&aside)?;
        }
        Ok(aside)
    }

    /// Whether the database is whole, and the key is the one that its secrets were stored with.
    pub fn check_integrity(&self) -> Result<()> {
        self.read(|db| check_whole(db))
            .map_err(|error| error.hint("`hubrun restore FILE` puts a backup in its place"))?;
        self.read(|db| self.check_key(db)).map(drop)
    }
}

/// What was open in the backup may have gone further since, so none of it goes on by itself.
fn stop_old_work(db: &Connection) -> Result<(usize, usize)> {
    let why = Error::new(ErrorKind::Unknown, "the run was restored from a backup, and may have gone further since")
        .hint("`hubrun runs show` has the steps that the backup knew of; `hubrun runs resume` would do all the others");
    let void = "UPDATE main.approvals SET status = 'closed' WHERE status IN ('pending', 'approved') AND spent = 0
                AND (status = 'pending' OR run IS NULL OR run IN (SELECT id FROM main.runs WHERE status != 'done'))";
    let approvals = db.execute_cached(void, [])?;
    let stop = format!(
        "UPDATE main.runs SET status = 'failed', error = ?, ended = ?, holder = NULL, {} WHERE ended IS NULL",
        super::wait::CLEAR_COLUMNS
    );
    let runs = db.execute_cached(&stop, (Json(why), clock::now()))?;
    db.execute_cached("UPDATE main.schedules SET last_slot = ?", [clock::now()])?;
    Ok((approvals, runs))
}

/// `to` is an empty file.
fn copy(db: &Connection, to: &Path) -> Result<()> {
    Ok(db.execute("VACUUM INTO ?", [to.to_string_lossy()]).map(drop)?)
}

fn open(backup: &Path) -> Result<Connection> {
    let not_one = || Error::invalid(format!("{} is not a backup of a hub", backup.display()));
    fs::File::open(backup)
        .context(|| format!("cannot read {}", backup.display()))
        .map_err(|error| error.with_kind(ErrorKind::Invalid))?;
    let db = Connection::open_with_flags(backup, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(|_| not_one())?;
    let has_tables = db.table_exists(None::<&str>, "audit_files").map_err(|_| not_one())?;
    match format_version(&db).map_err(|error| error.about(backup.display()))? {
        1.. if has_tables => Ok(db),
        _ => Err(not_one()),
    }
}

fn damage(db: &Connection) -> rusqlite::Result<Option<String>> {
    match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
        Err(error)
            if matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) =>
        {
            Ok(Some(error.to_string()))
        }
        said => said.map(|said| Some(said).filter(|said| said != "ok")),
    }
}

fn check_whole(db: &Connection) -> Result<()> {
    damage(db)?.map_or(Ok(()), |damage| Err(Error::failed(format!("the database is damaged: {damage}"))))
}
