//! Queries and changes SQLite files among those that a script may access.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Value as SqlValue, ValueRef};
use rusqlite::{Connection, OpenFlags};

use super::Ctx;
use super::paths::{self, FileAccess};
use crate::budget::Budget;
use crate::database::Statement;
use crate::domain::{Effect, Impact, LocalEffect};
use crate::error::{Error, Result};
use crate::value::{self, Map, Value, json};

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// These affect other files, or the hub's own database connections.
const DENIED_PRAGMAS: [&str; 4] =
    ["temp_store_directory", "data_store_directory", "hard_heap_limit", "soft_heap_limit"];

pub fn query(ctx: &Ctx, file: &Path, statement: &Statement) -> Result<Value> {
    let resolved = paths::authorize(ctx, file, FileAccess::Read)?;
    let db = open(ctx, &resolved, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(|error| sql_error(file, error))?;
    read_rows(ctx, &db, file, statement, &mut ctx.budget())
}

fn read_rows(ctx: &Ctx, db: &Connection, file: &Path, statement: &Statement, budget: &mut Budget) -> Result<Value> {
    let limits = ctx.call.context.hub.limits();
    let to_error = |error| sql_error(file, error);
    let mut statement = prepare_and_bind(db, &statement.statement, &statement.values).map_err(to_error)?;
    let columns: Vec<_> = statement.column_names().map(String::from).collect();

    let mut cursor = statement.raw_query();
    let mut rows = Vec::new();
    let mut json_size = 0;
    while let Some(row) = cursor.next().map_err(to_error)? {
        let mut cells = Map::new();
        for (index, column) in columns.iter().enumerate() {
            let cell = from_sql(row.get_ref(index).map_err(to_error)?);
            // In JSON, a field also takes two quotes, a colon and a comma.
            json_size += column.len() + value::size(&cell).unwrap_or_default() + 4;
            if json_size > limits.result.0 {
                return Err(limits.too_large("the query's result"));
            }
            cells.insert(column.clone(), cell);
        }
        rows.push(budget.charge_for(cells.into())?);
    }
    Ok(rows.into())
}

pub fn execute(ctx: Ctx, file: PathBuf, statement: Statement) -> Result<impl Effect<Output = Value>> {
    let resolved = paths::authorize(&ctx, &file, FileAccess::Write)?;
    let Statement { statement, values } = statement;
    let impact = Impact::Change(format!("change {}: {statement}", file.display()));
    let work =
        async move { run_statements(&ctx, &resolved, &statement, &values).map_err(|error| sql_error(&file, error)) };
    Ok(LocalEffect { impact, dry_run_result: json!({ "changes": 0, "last_id": 0 }), work })
}

pub fn transaction(ctx: Ctx, file: PathBuf, statements: Vec<Statement>) -> Result<impl Effect<Output = Value>> {
    let resolved = paths::authorize(&ctx, &file, FileAccess::Write)?;
    let texts: Vec<_> = statements.iter().map(|statement| statement.statement.as_str()).collect();
    let impact = Impact::Change(format!("change {}: {}", file.display(), texts.join("; ")));
    let dry_run_result = vec![json!([]); statements.len()].into();
    let work = async move {
        let to_error = |error| sql_error(&file, error);
        let mut db = open_for_writing(&ctx, &resolved).map_err(to_error)?;
        db.execute_batch("BEGIN IMMEDIATE").map_err(to_error)?;
        db.authorizer(Some(authorize_action_in_transaction)).map_err(to_error)?;
        let mut budget = ctx.budget();
        // On an error, closing the connection rolls back.
        let rows = statements.iter().map(|statement| read_rows(&ctx, &db, &file, statement, &mut budget));
        let rows = rows.collect::<Result<Value>>()?;
        db.authorizer(Some(authorize_action)).and_then(|()| db.execute_batch("COMMIT")).map_err(to_error)?;
        Ok(rows)
    };
    Ok(LocalEffect { impact, dry_run_result, work })
}

fn open_for_writing(ctx: &Ctx, resolved: &Path) -> rusqlite::Result<Connection> {
    if let Some(folder) = resolved.parent() {
        // If this fails, opening the file reports the error.
        _ = std::fs::create_dir_all(folder);
    }
    open(ctx, resolved, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)
}

fn run_statements(ctx: &Ctx, resolved: &Path, statements: &str, values: &Value) -> rusqlite::Result<Value> {
    let db = open_for_writing(ctx, resolved)?;
    if values.is_null() {
        db.execute_batch(statements)?;
    } else {
        prepare_and_bind(&db, statements, values)?.raw_execute()?;
    }
    Ok(json!({ "changes": db.total_changes(), "last_id": db.last_insert_rowid() }))
}

fn sql_error(file: &Path, error: rusqlite::Error) -> Error {
    Error::failed(format!("{}: {error}", file.display()))
}

/// Opens a connection that respects the call's deadline and result limit, and cannot reach any other file.
fn open(ctx: &Ctx, resolved: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let mut db = Connection::open_with_flags(resolved, flags | OpenFlags::SQLITE_OPEN_NOFOLLOW)?;
    let call = ctx.call.clone();
    let time_left = call.deadline.saturating_duration_since(Instant::now());
    db.busy_timeout(BUSY_TIMEOUT.min(time_left))?;
    let max_length = call.context.hub.limits().result.0.try_into().unwrap_or(i32::MAX);
    db.set_limit(Limit::SQLITE_LIMIT_LENGTH, max_length)?;
    db.progress_handler(1000, Some(move || call.check().is_err()))?;
    db.authorizer(Some(authorize_action))?;
    Ok(db)
}

fn authorize_action(context: AuthContext<'_>) -> Authorization {
    match context.action {
        // A plain VACUUM attaches a temporary database with no name.
        AuthAction::Attach { filename: "" } => Authorization::Allow,
        AuthAction::Attach { .. } | AuthAction::Unknown { .. } => Authorization::Deny,
        AuthAction::Pragma { pragma_name, .. } if DENIED_PRAGMAS.contains(&pragma_name.to_lowercase().as_str()) => {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }
}

fn authorize_action_in_transaction(context: AuthContext<'_>) -> Authorization {
    if matches!(context.action, AuthAction::Transaction { .. }) {
        Authorization::Deny
    } else {
        authorize_action(context)
    }
}

/// `values` is a list for positional parameters, or a table for named ones.
fn prepare_and_bind<'db>(
    db: &'db Connection,
    statement: &str,
    values: &Value,
) -> rusqlite::Result<rusqlite::Statement<'db>> {
    let mut statement = db.prepare(statement)?;
    let parameter_count = statement.parameter_count();
    let positional_count = values.as_array().map_or(0, Vec::len);
    let is_named = values.as_object().is_some_and(|named| !named.is_empty());
    if !is_named && positional_count != parameter_count {
        return Err(rusqlite::Error::InvalidParameterCount(positional_count, parameter_count));
    }
    for position in 1..=parameter_count {
        // A Lua table cannot contain nil, so a name that is left out is NULL.
        let value = match statement.parameter_name(position) {
            Some(name) if is_named => &values[&name[1..]],
            None if is_named => return Err(rusqlite::Error::InvalidParameterName("?".into())),
            _ => &values[position - 1],
        };
        statement.raw_bind_parameter(position, to_sql(value))?;
    }
    Ok(statement)
}

fn to_sql(value: &Value) -> SqlValue {
    match value {
        Value::Null => SqlValue::Null,
        Value::Bool(flag) => SqlValue::Integer((*flag).into()),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => SqlValue::Integer(integer),
            None => SqlValue::Real(number.as_f64().unwrap_or_default()),
        },
        other => match value::marked_bytes(other) {
            Some(bytes) => SqlValue::Blob(bytes),
            None => SqlValue::Text(value::text(other).into_owned()),
        },
    }
}

fn from_sql(cell: ValueRef) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => integer.into(),
        ValueRef::Real(real) => real.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => value::from_bytes(bytes.to_vec()),
    }
}
