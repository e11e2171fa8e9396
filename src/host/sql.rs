//! `ctx.sql`. Its first argument is a declared database that `uses.sql` lists, or else an SQLite file.

use std::path::Path;

use super::{Ctx, Table, sqlite};
use crate::database::{SqlMethod, SqlRequest, Statement};
use crate::domain::Uses;
use crate::error::{Error, Result};
use crate::value::{self, List, Value, json};

pub fn register(table: &mut Table) {
    table.class(
        "SqlChanges",
        &[
            ("changes: integer", "How many rows changed."),
            ("last_id?: integer", "On SQLite, the id of the last row inserted."),
            ("rows?: table[]", "On PostgreSQL, the rows of `returning`."),
        ],
    );
    table.nested(
        "ctx.sql.query(database: string, statement: string, values?: table): table[]",
        "Reads rows from a database in `uses.sql`, or from an SQLite file that the script may read. \
         `values` is a list for `$1` or `?`, or on SQLite a table for `:name`.",
        |ctx, (database, statement, values)| {
            run(ctx, database, SqlMethod::Query, vec![Statement { statement, values }])
        },
    );
    table.nested(
        "ctx.sql.execute(database: string, statement: string, values?: table): SqlChanges",
        "Changes a database in `uses.sql`, or an SQLite file that the script may write. Such a file is created if \
         needed, and without `values` it takes several statements.",
        |ctx, (database, statement, values)| {
            run(ctx, database, SqlMethod::Execute, vec![Statement { statement, values }])
        },
    );
    table.nested(
        "ctx.sql.transaction(database: string, statements: table[]): table[][]",
        "Runs all of the statements or none, and gives each one's rows. Each is `{ statement, values }`.",
        |ctx, (database, List(statements)): (String, List<Value>)| async move {
            let statements = statements.into_iter().map(parse_statement).collect::<Result<_>>()?;
            run(ctx, database, SqlMethod::Transaction, statements).await
        },
    );
}

/// Takes a list of a statement and its values, a table with those names, or a plain statement.
fn parse_statement(entry: Value) -> Result<Statement> {
    let fields = match value::items(&entry) {
        [Value::String(statement)] => json!({ "statement": statement }),
        [Value::String(statement), values] => json!({ "statement": statement, "values": values }),
        _ => entry,
    };
    value::decode(fields).map_err(|_| Error::failed("ctx.sql.transaction: each entry must be `{ statement, values }`"))
}

async fn run(ctx: Ctx, database: String, method: SqlMethod, mut statements: Vec<Statement>) -> Result<Value> {
    let call = ctx.call.clone();
    if call.uses.sql.contains(&database) {
        let request = SqlRequest { method, statements };
        let result = call.context.hub.call_database(&call, &database, json!(request)).await?.value;
        // In a dry run, the gate skips a call that needs approval.
        return Ok(if result.is_null() { request.dry_run_result() } else { result });
    }
    // A name that was meant for a database must not create a file.
    if call.context.hub.has_database(&database) {
        return Err(Uses::refusal(&call.file, "sql", &database, format_args!("the database \"{database}\"")));
    }
    match method {
        SqlMethod::Query => sqlite::query(&ctx, Path::new(&database), &statements[0]),
        SqlMethod::Execute => call.perform(sqlite::execute(ctx, database.into(), statements.remove(0))?).await,
        SqlMethod::Transaction => call.perform(sqlite::transaction(ctx, database.into(), statements)?).await,
    }
}
