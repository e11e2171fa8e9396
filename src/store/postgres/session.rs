//! The store's SQL interface on a pooled connection. Each statement blocks its thread.

use std::cell::RefCell;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::errors::{Failure, FailureKind};
use super::pool::{Pool, PooledClient, QueryResult, wait};
use super::values::{DecodedRow, Param, to_param, with_numbered_placeholders};
use crate::error::Result;
use crate::store::crash_point::crash_point;
use crate::store::sql::{Dialect, Driver, LockMode, Row, SqlValue};

/// The server ends the transaction of a process that has frozen, whose locks would stall the others.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL lock_timeout = '12s'";
const BULK_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_ATTEMPTS_AFTER_DEADLOCK: usize = 5;

pub struct Session<'a> {
    client: RefCell<PooledClient<'a>>,
    last_failure: RefCell<Option<Failure>>,
}

impl<'a> Session<'a> {
    pub fn open(pool: &'a Pool) -> Result<Self, Failure> {
        Ok(Self { client: wait(pool.get())?.into(), last_failure: RefCell::default() })
    }

    pub fn last_failure(&self) -> Option<Failure> {
        self.last_failure.borrow().clone()
    }

    pub fn query(&self, sql: &str, params: &[Param]) -> Result<QueryResult> {
        self.note(wait(self.client.borrow_mut().query(sql, params)))
    }

    pub fn run_script(&self, sql: &str) -> Result<()> {
        self.note(wait(self.client.borrow_mut().run_script(sql)))
    }

    fn note<T>(&self, result: Result<T, Failure>) -> Result<T> {
        Ok(result.inspect_err(|failure| *self.last_failure.borrow_mut() = Some(failure.clone()))?)
    }

    fn run(&self, sql: &str, params: &[SqlValue]) -> Result<QueryResult> {
        self.query(&with_numbered_placeholders(sql), &Vec::from_iter(params.iter().map(to_param)))
    }

    /// Runs `work` in one transaction, and again if that is rolled back to end a deadlock.
    pub fn transact<T>(&self, work: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let attempt = || self.in_transaction(BEGIN, || work(self).inspect(|_| crash_point()));
        self.retry_after_deadlock(attempt).inspect(|_| crash_point())
    }

    pub fn retry_after_deadlock<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        for _ in 1..MAX_ATTEMPTS_AFTER_DEADLOCK {
            let result = attempt();
            if self.last_failure.take().is_none_or(|failure| failure.kind != FailureKind::Deadlock) {
                return result;
            }
        }
        attempt()
    }

    /// Runs work that may take long, such as a backup, in a transaction that `begin` starts.
    pub fn transact_bulk<T>(&self, begin: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.client.borrow_mut().timeout = BULK_TIMEOUT;
        self.in_transaction(&format!("{begin}; SET LOCAL statement_timeout = 0"), work)
    }

    fn in_transaction<T>(&self, begin: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.client.borrow_mut().is_in_transaction = true;
        let result = self.run_script(begin).and_then(|()| work());
        match &result {
            Ok(_) => self.run_script("COMMIT")?,
            Err(_) if wait(self.client.borrow_mut().run_script("ROLLBACK")).is_err() => return result,
            Err(_) => {}
        }
        self.client.borrow_mut().is_in_transaction = false;
        result
    }
}

impl Driver for Session<'_> {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    /// An advisory lock is a number. If two names share one, they only wait for each other.
    fn lock(&self, kind: &str, name: &str, mode: LockMode) -> Result<()> {
        let hash = Sha256::new().chain_update(kind).chain_update("\0").chain_update(name).finalize();
        let number = hash.iter().take(8).fold(0, |number, byte| number << 8 | i64::from(*byte));
        let lock = match mode {
            LockMode::Shared => "SELECT pg_advisory_xact_lock_shared(?)",
            LockMode::Exclusive => "SELECT pg_advisory_xact_lock(?)",
        };
        self.run(lock, &[SqlValue::Integer(number)]).map(drop)
    }

    fn execute_values(&self, sql: &str, params: &[SqlValue]) -> Result<usize> {
        Ok(self.run(sql, params)?.rows_changed)
    }

    fn for_each_row(&self, sql: &str, params: &[SqlValue], visit: &mut dyn FnMut(&Row) -> Result<()>) -> Result<()> {
        self.run(sql, params)?.rows.iter().try_for_each(|row| visit(&DecodedRow::new(row)?))
    }
}
