//! The connections to declared databases.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use deadpool_postgres::{Manager, Object, PoolError};
use parking_lot::Mutex;
use tokio_postgres::error::SqlState;

use crate::error::{Context, Error, Result, root_cause};
use crate::store::DatabaseUrl;

/// A pool lives while any version of the hub uses it, so a reload keeps its connections.
#[derive(Default)]
pub struct Pools(Mutex<HashMap<(String, usize), Weak<Pool>>>);

pub struct Pool {
    connections: deadpool_postgres::Pool,
    pub(super) url: Arc<DatabaseUrl>,
}

impl Pools {
    /// It connects to nothing until a call needs it.
    pub fn get(&self, url: &str, max_connections: usize) -> Result<Arc<Pool>> {
        let mut pools = self.0.lock();
        pools.retain(|_, pool| pool.strong_count() > 0);
        let key = (url.to_owned(), max_connections);
        if let Some(pool) = pools.get(&key).and_then(Weak::upgrade) {
            return Ok(pool);
        }
        let url = Arc::new(DatabaseUrl::parse(url)?);
        let manager = Manager::new(url.config.clone(), url.tls.clone());
        let builder = deadpool_postgres::Pool::builder(manager).max_size(max_connections);
        let pool = Arc::new(Pool { connections: builder.build().context(|| "cannot set up its connections")?, url });
        pools.insert(key, Arc::downgrade(&pool));
        Ok(pool)
    }
}

impl Pool {
    pub async fn check(&self) -> Result<()> {
        self.connection().await.map(drop)
    }

    /// Waits for a connection. The error names no part of the URL, since scripts see it.
    pub(super) async fn connection(&self) -> Result<Object> {
        self.connections.get().await.map_err(|error| match error {
            PoolError::Backend(error) => connect_error(&error),
            other => Error::failed(other.to_string()),
        })
    }
}

fn connect_error(error: &tokio_postgres::Error) -> Error {
    let cause = root_cause(error);
    let reason = match error.code() {
        Some(&SqlState::INVALID_PASSWORD | &SqlState::INVALID_AUTHORIZATION_SPECIFICATION) => {
            "the server refused the user or the password"
        }
        Some(&SqlState::INVALID_CATALOG_NAME) => "the server has no database of that name",
        Some(&SqlState::TOO_MANY_CONNECTIONS) => "the server has too many connections",
        Some(_) => "the server refused the connection",
        None if cause.contains("certificate") => "the server's certificate is not trusted for this host",
        None => &cause,
    };
    Error::failed(format!("cannot connect: {reason}")).hint("check its `url`, and that the server is running")
}
