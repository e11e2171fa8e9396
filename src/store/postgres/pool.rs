//! The connections to PostgreSQL, and the thread that drives them.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use deadpool_postgres::{Manager, Object, PoolError};
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio_postgres::types::ToSql;

use super::errors::{Failure, FailureKind};
use super::url::DatabaseUrl;
use super::values::Param;
use crate::process::workers;

const MAX_CONNECTIONS: usize = 10;
/// How long a statement may take, and how long it may wait for a connection.
pub const TIMEOUT: Duration = Duration::from_secs(15);

/// It is separate from the hub's runtime, whose threads may all be waiting for the database.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build();
    runtime.expect("a thread can be started")
});

/// Blocks until `future` is ready.
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    let _entered = RUNTIME.enter();
    workers::wait(future)
}

pub async fn within<T, E: Into<Failure>>(
    limit: Duration,
    future: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    tokio::time::timeout(limit, future).await.map_err(|_| Failure::timeout(limit))?.map_err(Into::into)
}

impl From<PoolError> for Failure {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => Self::outage(other.to_string()),
        }
    }
}

pub struct Pool {
    connections: deadpool_postgres::Pool,
    availability: Mutex<Availability>,
    /// Asks the monitor to check the database now.
    pub suspected_outage: Notify,
    outage_began: Notify,
}

#[derive(Default)]
struct Availability {
    /// While this is set, every statement fails at once. Only the monitor sets it, so one bad connection does not.
    outage: Option<Failure>,
    last_failure: Option<Instant>,
}

impl Pool {
    pub fn new(url: &DatabaseUrl) -> Self {
        let manager = Manager::new(url.config.clone(), url.tls.clone());
        let connections = deadpool_postgres::Pool::builder(manager).max_size(MAX_CONNECTIONS).build();
        Self {
            connections: connections.expect("a pool without timeouts needs no runtime"),
            availability: Mutex::default(),
            suspected_outage: Notify::new(),
            outage_began: Notify::new(),
        }
    }

    pub fn check_available(&self) -> Result<(), Failure> {
        self.availability.lock().outage.clone().map_or(Ok(()), Err)
    }

    pub fn had_outage_since(&self, time: Instant) -> bool {
        let availability = self.availability.lock();
        availability.outage.is_some() || availability.last_failure.is_some_and(|last| last >= time)
    }

    /// Starts or ends an outage, and returns whether that is a change.
    pub fn set_outage(&self, outage: Option<Failure>) -> bool {
        let mut availability = self.availability.lock();
        let has_changed = availability.outage.is_some() != outage.is_some();
        availability.outage = outage;
        if has_changed {
            availability.last_failure = Some(Instant::now());
            // After a failover, they may lead to the wrong server.
            self.connections.retain(|_, _| false);
            if availability.outage.is_some() {
                self.outage_began.notify_waiters();
            }
        }
        has_changed
    }

    /// Like `within`, but it also gives up once the monitor finds that the database is away.
    async fn unless_away<T, E: Into<Failure>>(
        &self,
        limit: Duration,
        future: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            result = within(limit, future) => result,
            () = self.outage_began.notified() => {
                Err(self.check_available().err().unwrap_or_else(|| Failure::outage("connection closed")))
            }
        }
    }

    fn note(&self, failure: &Failure) {
        if failure.kind == FailureKind::Outage {
            self.availability.lock().last_failure = Some(Instant::now());
            self.suspected_outage.notify_one();
        }
    }

    pub async fn get(&self) -> Result<PooledClient<'_>, Failure> {
        self.check_available()?;
        let client =
            self.unless_away(TIMEOUT, self.connections.get()).await.inspect_err(|failure| self.note(failure))?;
        Ok(PooledClient { pool: self, client: Some(client), timeout: TIMEOUT, is_in_transaction: false })
    }

    /// Runs one statement by itself.
    pub async fn query(&self, sql: &str, params: &[Param]) -> Result<QueryResult, Failure> {
        self.get().await?.query(sql, params).await
    }

    pub fn close(&self) {
        self.connections.retain(|_, _| false);
    }
}

pub struct QueryResult {
    pub rows: Vec<tokio_postgres::Row>,
    pub rows_changed: usize,
}

pub struct PooledClient<'a> {
    pool: &'a Pool,
    /// It is `None` once the connection has failed.
    client: Option<Object>,
    pub timeout: Duration,
    /// If this is still set when the client is dropped, the connection is closed.
    pub is_in_transaction: bool,
}

impl PooledClient<'_> {
    pub async fn query(&mut self, sql: &str, params: &[Param]) -> Result<QueryResult, Failure> {
        let client = self.client()?;
        let params: Vec<_> =
            params.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone())).collect();
        let query = async {
            let mut stream = std::pin::pin!(client.query_typed_raw(sql, params).await?);
            let rows = stream.as_mut().try_collect().await?;
            Ok::<_, Failure>(QueryResult { rows, rows_changed: stream.rows_affected().unwrap_or(0) as usize })
        };
        let result = self.pool.unless_away(self.timeout, query).await;
        self.check(result)
    }

    /// Runs statements that have no parameters.
    pub async fn run_script(&mut self, sql: &str) -> Result<(), Failure> {
        let result = self.pool.unless_away(self.timeout, self.client()?.batch_execute(sql)).await;
        self.check(result)
    }

    fn client(&self) -> Result<&Object, Failure> {
        self.client.as_ref().ok_or_else(|| Failure::outage("connection closed"))
    }

    fn check<T>(&mut self, result: Result<T, Failure>) -> Result<T, Failure> {
        if let Err(failure @ Failure { kind: FailureKind::Outage, .. }) = &result {
            self.pool.note(failure);
            self.disconnect();
        }
        result
    }

    fn disconnect(&mut self) {
        drop(self.client.take().map(Object::take));
    }
}

impl Drop for PooledClient<'_> {
    fn drop(&mut self) {
        if self.is_in_transaction {
            self.disconnect();
        }
    }
}
