//! `ctx.sql`: a script's own SQLite files.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Value as Sql, ValueRef};
use rusqlite::{Connection, OpenFlags, Statement};

use super::files::{self, Need};
use super::{Ctx, Table};
use crate::domain::{Effect, Impact, LocalEffect};
use crate::error::{Error, Result};
use crate::value::{self, Map, Value, json};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// These reach past the one file, or into the hub's own connections.
const REFUSED_PRAGMAS: [&str; 4] =
    ["temp_store_directory", "data_store_directory", "hard_heap_limit", "soft_heap_limit"];

pub fn register(table: &mut Table) {
    table.class(
        "SqlChanges",
        &[("changes: integer", "How many rows changed."), ("last_id: integer", "The id of the last row inserted.")],
    );
    table.read_only(
        "ctx.sql.query(file: string, statement: string, values?: table): table[]",
        "Reads rows from an SQLite file that the script may read. `values` is a list for `?`, or a table for `:name`.",
        query,
    );
    table.effect(
        "ctx.sql.execute(file: string, statement: string, values?: table): SqlChanges",
        "Changes an SQLite file that the script may write, and makes it if need be. Without `values` it takes several statements.",
        execute,
    );
}

async fn query(ctx: Ctx, (file, statement, values): (PathBuf, String, Value)) -> Result<Value> {
    let (real, limits) = (files::permit(&ctx, &file, Need::Read)?, ctx.call.context.hub.limits());
    let failed = |error| failure(&file, error);
    let db = open(&ctx, &real, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(failed)?;
    let mut statement = prepare(&db, &statement, &values).map_err(failed)?;
    let names: Vec<_> = statement.column_names().map(String::from).collect();
    let (mut rows, mut found, mut size, mut budget) = (statement.raw_query(), Vec::new(), 0, ctx.budget());
    while let Some(row) = rows.next().map_err(failed)? {
        let mut cells = Map::new();
        for (index, name) in names.iter().enumerate() {
            let cell = cell(row.get_ref(index).map_err(failed)?);
            size += name.len() + value::size(&cell).unwrap_or_default() + 4;
            if size > limits.result.0 {
                return Err(limits.too_large("what the query found"));
            }
            cells.insert(name.clone(), cell);
        }
        found.push(budget.charge_for(cells.into())?);
    }
    Ok(found.into())
}

fn execute(ctx: Ctx, (file, statement, values): (PathBuf, String, Value)) -> Result<impl Effect<Output = Value>> {
    let real = files::permit(&ctx, &file, Need::Write)?;
    let impact = Impact::Change(format!("change {}: {statement}", file.display()));
    let work = async move { run_statements(&ctx, &real, &statement, &values).map_err(|error| failure(&file, error)) };
    Ok(LocalEffect { impact, dry_run_result: json!({ "changes": 0, "last_id": 0 }), work })
}

fn run_statements(ctx: &Ctx, real: &Path, statements: &str, values: &Value) -> rusqlite::Result<Value> {
    if let Some(folder) = real.parent() {
        // If this fails, opening the file says why.
        _ = std::fs::create_dir_all(folder);
    }
    let db = open(ctx, real, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    if values.is_null() {
        db.execute_batch(statements)?;
    } else {
        prepare(&db, statements, values)?.raw_execute()?;
    }
    Ok(json!({ "changes": db.total_changes(), "last_id": db.last_insert_rowid() }))
}

fn failure(file: &Path, error: rusqlite::Error) -> Error {
    Error::failed(format!("{}: {error}", file.display()))
}

fn open(ctx: &Ctx, real: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let (mut db, call) =
        (Connection::open_with_flags(real, flags | OpenFlags::SQLITE_OPEN_NOFOLLOW)?, ctx.call.clone());
    db.busy_timeout(LOCK_PATIENCE.min(call.deadline.saturating_duration_since(Instant::now())))?;
    db.set_limit(Limit::SQLITE_LIMIT_LENGTH, call.context.hub.limits().result.0.try_into().unwrap_or(i32::MAX))?;
    db.progress_handler(1000, Some(move || call.check().is_err()))?;
    db.authorizer(Some(|asked: AuthContext<'_>| match asked.action {
        // A plain VACUUM attaches a scratch database with no name.
        AuthAction::Attach { filename: "" } => Authorization::Allow,
        AuthAction::Attach { .. } | AuthAction::Unknown { .. } => Authorization::Deny,
        AuthAction::Pragma { pragma_name, .. } if REFUSED_PRAGMAS.contains(&pragma_name.to_lowercase().as_str()) => {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }))?;
    Ok(db)
}

fn prepare<'db>(db: &'db Connection, statement: &str, values: &Value) -> rusqlite::Result<Statement<'db>> {
    let mut statement = db.prepare(statement)?;
    let (wanted, listed) = (statement.parameter_count(), values.as_array().map_or(0, Vec::len));
    let is_named = values.as_object().is_some_and(|named| !named.is_empty());
    if !is_named && listed != wanted {
        return Err(rusqlite::Error::InvalidParameterCount(listed, wanted));
    }
    for position in 1..=wanted {
        // Lua's tables cannot hold nil, so a name that is left out is NULL.
        let value = match statement.parameter_name(position) {
            Some(name) if is_named => &values[&name[1..]],
            None if is_named => return Err(rusqlite::Error::InvalidParameterName("?".into())),
            _ => &values[position - 1],
        };
        statement.raw_bind_parameter(position, bound(value))?;
    }
    Ok(statement)
}

fn bound(value: &Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::Bool(flag) => Sql::Integer((*flag).into()),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| Sql::Real(number.as_f64().unwrap_or_default()), Sql::Integer)
        }
        other => value::marked_bytes(other).map_or_else(|| Sql::Text(value::text(other).into_owned()), Sql::Blob),
    }
}

fn cell(cell: ValueRef) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => integer.into(),
        ValueRef::Real(real) => real.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => value::from_bytes(bytes.to_vec()),
    }
}
