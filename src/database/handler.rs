//! The handler of a declared database.

use std::sync::Arc;

use async_trait::async_trait;

use super::pools::Pool;
use super::request::{SqlMethod, SqlRequest, Statement, StatementResult};
use super::statement;
use super::transaction::{self, TransactionOptions};
use crate::domain::{Call, Effect, Fakes, Handler, HandlerEffect, Impact, Output};
use crate::error::{Error, Result};
use crate::value::{self, Value, json};

pub struct Database {
    pub name: String,
    /// An error if the URL is not set or not valid. A test needs no URL.
    pub pool: Result<Arc<Pool>>,
    pub is_read_only: bool,
    pub max_rows: usize,
}

#[async_trait]
impl Handler for Database {
    fn effect(&self, _: &Call) -> HandlerEffect {
        HandlerEffect::Indirect
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let request: SqlRequest = value::decode(args)?;
        for Statement { statement, .. } in &request.statements {
            statement::check(statement, self.is_read_only).map_err(|error| self.about(error))?;
        }
        call.perform(SqlEffect { database: self, call: &call, request }).await.map(Output::from)
    }
}

impl Database {
    fn about(&self, error: Error) -> Error {
        error.about(format_args!("database \"{}\"", self.name))
    }
}

struct SqlEffect<'a> {
    database: &'a Database,
    call: &'a Call,
    request: SqlRequest,
}

impl SqlEffect<'_> {
    fn is_read_only(&self) -> bool {
        self.database.is_read_only || self.request.method == SqlMethod::Query
    }
}

impl Effect for SqlEffect<'_> {
    type Output = Value;

    fn impact(&self) -> Impact {
        Impact::change_unless(self.is_read_only(), || {
            let statements: Vec<_> = self.request.statements.iter().map(|it| it.statement.trim()).collect();
            format!("change database \"{}\": {}", self.database.name, statements.join("; "))
        })
    }

    fn dry_run(self) -> Result<Value> {
        Ok(self.request.dry_run_result())
    }

    async fn fake(self, fakes: &Fakes) -> Result<Value> {
        let name = &self.database.name;
        let mut results = Vec::new();
        for Statement { statement, values } in &self.request.statements {
            let pattern = format!("{name} {}", statement.split_whitespace().next().unwrap_or_default());
            let request = json!({ "database": name, "statement": statement, "values": values });
            results.push(match fakes.reply_or_refuse("sql", Some(&pattern), request).await? {
                Value::Null => StatementResult::default(),
                Value::Array(rows) => StatementResult { changes: rows.len() as u64, rows: value::List(rows) },
                reply => Fakes::decode_reply(reply, "changes")?,
            });
        }
        Ok(self.request.method.result(results))
    }

    async fn run(self) -> Result<Value> {
        let Database { pool, max_rows, .. } = self.database;
        let options = TransactionOptions { is_read_only: self.is_read_only(), max_rows: *max_rows };
        let results = match pool {
            Ok(pool) => transaction::run(pool, self.call, &self.request.statements, options).await,
            Err(error) => Err(error.clone()),
        };
        Ok(self.request.method.result(results.map_err(|error| self.database.about(error))?))
    }
}
