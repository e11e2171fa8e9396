//! Runs one call's statements in a transaction, and leaves nothing of them in the session.

use std::collections::HashSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use deadpool_postgres::Object;
use futures::{StreamExt, TryStreamExt};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Column, Row};

use super::cancel::cancel_statement;
use super::columns::Cell;
use super::parameters;
use super::pools::Pool;
use super::request::{Statement, StatementResult};
use crate::budget::Budget;
use crate::domain::Call;
use crate::error::{Error, ErrorKind, Result, root_cause};
use crate::value::{self, List, Map, Value};

/// `DISCARD ALL`, spelled out so that it can share a message with the commit. pgbouncer then sends both to one server.
const RESET_SESSION: &str = "CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ALL; DEALLOCATE ALL; UNLISTEN *; \
                             SELECT pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES";
/// The server's own timeout is for when the hub is killed. It comes a little later than the call's.
const SERVER_TIMEOUT_MARGIN: Duration = Duration::from_millis(500);
/// The gate waits a little longer than this for a stopped call.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub struct TransactionOptions {
    pub is_read_only: bool,
    pub max_rows: usize,
}

pub async fn run(
    pool: &Pool,
    call: &Call,
    statements: &[Statement],
    options: TransactionOptions,
) -> Result<Vec<StatementResult>> {
    loop {
        let connection = tokio::select! {
            connection = pool.connection() => connection?,
            reason = call.stopped() => return Err(reason),
        };
        let is_reused = Object::metrics(&connection).recycle_count > 0;
        let mut transaction = Transaction { pool, call, options, connection: Some(connection), is_committing: false };
        let result = tokio::select! {
            result = transaction.run(statements) => result,
            reason = call.stopped() => Err(Failure::Unfinished(reason)),
        };
        match result {
            Ok(results) => return Ok(results),
            // Nothing was committed, and the connection is dropped.
            Err(Failure::StaleConnection(_)) if is_reused => {}
            Err(Failure::StaleConnection(error) | Failure::Finished(error)) => return Err(error),
            Err(Failure::Unfinished(error)) => return Err(transaction.abandon(error).await),
        }
    }
}

enum Failure {
    /// The transaction is rolled back.
    Finished(Error),
    /// The server may still be running a statement.
    Unfinished(Error),
    /// The server has closed the connection, or has lost the statement with which tokio-postgres looks up a type.
    StaleConnection(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Finished(error)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            return Self::Unfinished(Error::failed(format!("the connection failed: {}", root_cause(&error))));
        };
        let details = refusal.detail().map(|detail| format!(" ({detail})")).unwrap_or_default();
        let message = format!("{}{details} [SQLSTATE {}]", refusal.message(), refusal.code().code());
        let error = Error::failed(message).with_hints(refusal.hint().map(String::from));
        match *refusal.code() {
            SqlState::INVALID_SQL_STATEMENT_NAME => Self::StaleConnection(error),
            SqlState::READ_ONLY_SQL_TRANSACTION => Self::Finished(
                error.hint("only `ctx.sql.execute` and `ctx.sql.transaction` write, unless it is `read_only`"),
            ),
            _ => Self::Finished(error),
        }
    }
}

/// The connection returns to the pool only after its session has been reset. Otherwise it is closed.
struct Transaction<'a> {
    pool: &'a Pool,
    call: &'a Call,
    options: TransactionOptions,
    connection: Option<Object>,
    is_committing: bool,
}

impl Transaction<'_> {
    fn client(&self) -> &Object {
        self.connection.as_ref().expect("it is kept until the transaction ends")
    }

    async fn run(&mut self, statements: &[Statement]) -> Result<Vec<StatementResult>, Failure> {
        self.begin().await?;
        match self.run_statements(statements).await {
            Ok(results) => {
                // A read is never committed, whatever it did to the transaction's mode.
                self.is_committing = !self.options.is_read_only;
                self.end(if self.is_committing { "COMMIT" } else { "ROLLBACK" }).await?;
                Ok(results)
            }
            Err(Failure::Finished(error)) => {
                _ = self.end("ROLLBACK").await;
                Err(error.into())
            }
            Err(failure) => Err(failure),
        }
    }

    async fn begin(&self) -> Result<(), Failure> {
        let time_left = self.call.deadline.saturating_duration_since(Instant::now()) + SERVER_TIMEOUT_MARGIN;
        let timeout = time_left.as_millis().min(i32::MAX as u128);
        let mode = if self.options.is_read_only { " READ ONLY" } else { "" };
        // After a first query, the server refuses to make the transaction writable.
        let script = format!(
            "BEGIN{mode}; SELECT set_config('statement_timeout', '{timeout}', true), \
             set_config('idle_in_transaction_session_timeout', '{timeout}', true)"
        );
        let lost = |error| Error::failed(format!("the connection failed: {}", root_cause(&error)));
        self.client().batch_execute(&script).await.map_err(|error| Failure::StaleConnection(lost(error)))
    }

    async fn run_statements(&self, statements: &[Statement]) -> Result<Vec<StatementResult>, Failure> {
        let mut budget = Budget::new(self.call.context.hub.limits().memory);
        let mut results = Vec::new();
        for (number, statement) in (1..).zip(statements) {
            results.push(match self.run_statement(statement, &mut budget).await {
                Err(Failure::Finished(error)) if statements.len() > 1 => {
                    return Err(error.about(format_args!("statement {number}")).into());
                }
                result => result?,
            });
            if self.options.is_read_only {
                self.check_still_read_only().await?;
            }
        }
        Ok(results)
    }

    /// Up to PostgreSQL 15, `set_config` with NULL resets the mode. What it wrote is rolled back, and must not look done.
    async fn check_still_read_only(&self) -> Result<(), Failure> {
        let mode = self.client().query_typed_one("SHOW transaction_read_only", &[]).await?;
        if mode.try_get::<_, &str>(0)? != "on" {
            return Err(Error::denied("a statement cannot make a read-only transaction writable").into());
        }
        Ok(())
    }

    async fn run_statement(&self, statement: &Statement, budget: &mut Budget<'_>) -> Result<StatementResult, Failure> {
        let prepared = self.client().prepare(&statement.statement).await?;
        check_distinct_names(prepared.columns())?;
        let values = parameters::bind(&statement.values, prepared.params())?;
        let mut stream = pin!(self.client().query_raw(&prepared, values).await?);

        let limits = self.call.context.hub.limits();
        let mut rows = Vec::new();
        let mut json_size = 0;
        while let Some(row) = stream.try_next().await? {
            json_size += row.raw_size_bytes();
            let row = if rows.len() == self.options.max_rows {
                Err(Error::failed(format!("the statement gives more than {} rows", self.options.max_rows))
                    .hint("add a `limit`, or raise the database's `max_rows`"))
            } else if json_size > limits.result.0 {
                Err(limits.too_large("the statement's result"))
            } else {
                to_value(&row).and_then(|row| budget.charge_for(row))
            };
            rows.push(row.map_err(Failure::Unfinished)?);
        }
        Ok(StatementResult { rows: List(rows), changes: stream.rows_affected().unwrap_or(0) })
    }

    /// Commits or rolls back, and returns the connection to the pool if it is then clean.
    async fn end(&mut self, command: &str) -> Result<(), Failure> {
        let replies = self.client().simple_query_raw(&format!("{command}; {RESET_SESSION}")).await?;
        let mut replies = pin!(replies);
        replies.try_next().await?;
        self.is_committing = false;
        if replies.all(|reply| std::future::ready(reply.is_ok())).await {
            self.connection = None;
        }
        Ok(())
    }

    /// Ends the statement on the server, and returns the error for the call.
    async fn abandon(mut self, error: Error) -> Error {
        if let Some(cancel) = self.cancel() {
            _ = tokio::time::timeout(CANCEL_TIMEOUT, cancel).await;
        }
        if self.is_committing {
            return error.with_kind(ErrorKind::Unknown).about("the transaction may have been committed");
        }
        error
    }

    /// Closing the connection is not enough, since the server notices that only when it next writes to it.
    fn cancel(&mut self) -> Option<tokio::task::JoinHandle<()>> {
        let connection = Object::take(self.connection.take()?);
        let url = self.pool.url.clone();
        let cancel = async move { cancel_statement(&url, &connection.cancel_token()).await };
        Some(tokio::runtime::Handle::try_current().ok()?.spawn(cancel))
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.cancel();
    }
}

fn check_distinct_names(columns: &[Column]) -> Result<()> {
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(column.name())) {
        Some(column) => {
            Err(Error::failed(format!("two columns are named `{}`", column.name())).hint("rename one with `as`"))
        }
        None => Ok(()),
    }
}

fn to_value(row: &Row) -> Result<Value> {
    let mut cells = Map::new();
    for (index, column) in row.columns().iter().enumerate() {
        let name = column.name();
        let Cell(cell) = row.try_get(index).map_err(|error| {
            Error::failed(format!("the column `{name}`: {}", root_cause(&error)))
                .hint(format!("select it as `{name}::text`"))
        })?;
        if value::size(&cell).is_none() {
            return Err(Error::failed(format!("the column `{name}` is nested more than {} deep", value::MAX_DEPTH)));
        }
        cells.insert(name.to_owned(), cell);
    }
    Ok(cells.into())
}
