//! A connection of its own that watches the database. It starts and ends outages, sets the clock, and listens for
//! notifications.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_postgres::{AsyncMessage, Client, Row};
use tokio_util::task::AbortOnDropHandle;

use super::errors::Failure;
use super::pool::{Pool, within};
use super::url::DatabaseUrl;
use crate::clock;
use crate::store::format;
use crate::store::wake_ups::{Topic, WakeUps};

pub const CHANNEL: &str = "hubrun";
pub const STATUS_QUERY: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint,
    current_setting('transaction_read_only') = 'on', (SELECT version FROM hubrun_format)";
/// A short command has ended by then, and never opens this connection.
const START_DELAY: Duration = Duration::from_millis(100);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_DELAY: Duration = Duration::from_millis(200);

pub struct Monitor {
    pub url: DatabaseUrl,
    pub pool: Arc<Pool>,
    pub wake_ups: Arc<WakeUps>,
}

impl Monitor {
    pub async fn run(self) {
        tokio::time::sleep(START_DELAY).await;
        loop {
            let mut has_worked = false;
            let Err(failure) = self.watch(&mut has_worked).await;
            // The loss of one connection is not an outage, if a new one works.
            if has_worked {
                continue;
            }
            if self.pool.set_outage(Some(failure.clone())) {
                tracing::error!("calls are refused until the database is back: {}", failure.reason);
            }
            tokio::time::sleep(RECONNECT_DELAY).await;
        }
    }

    /// Returns when the connection or a check fails.
    async fn watch(&self, has_worked: &mut bool) -> Result<Infallible, Failure> {
        let (client, mut connection) = within(CHECK_TIMEOUT, self.url.config.connect(self.url.tls.clone())).await?;
        let (sender, mut notifications) = mpsc::unbounded_channel();
        let _reader = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut messages = stream::poll_fn(|context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let AsyncMessage::Notification(notification) = message {
                    _ = sender.send(notification);
                }
            }
        }));
        self.check(&client).await?;
        // Behind pgbouncer, LISTEN reaches a connection that others will use. So it is first tried on a private channel.
        let probe = format!("hubrun_{}", clock::random_hex(8));
        within(CHECK_TIMEOUT, client.batch_execute(&format!("LISTEN {probe}"))).await?;
        _ = self.pool.query(&format!("NOTIFY {probe}"), &[]).await;

        let mut checks = tokio::time::interval(CHECK_INTERVAL);
        checks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        checks.reset();
        *has_worked = true;
        loop {
            tokio::select! {
                _ = checks.tick() => self.check(&client).await?,
                () = self.pool.suspected_outage.notified() => self.check(&client).await?,
                notification = notifications.recv() => {
                    let notification = notification.ok_or_else(|| Failure::outage("connection closed"))?;
                    if notification.channel() == probe {
                        within(CHECK_TIMEOUT, client.batch_execute(&format!("LISTEN {CHANNEL}"))).await?;
                    } else if let Some(topic) = Topic::parse(notification.payload()) {
                        self.wake_ups.wake(topic);
                    }
                }
            }
        }
    }

    async fn check(&self, client: &Client) -> Result<(), Failure> {
        let sent = Instant::now();
        check_status(&within(CHECK_TIMEOUT, client.query_typed_one(STATUS_QUERY, &[])).await?, sent)?;
        if self.pool.set_outage(None) {
            tracing::info!("the database is back");
        }
        Ok(())
    }
}

/// Sets the clock by the result of `STATUS_QUERY`, and fails if the hub cannot write to this database.
pub fn check_status(status: &Row, sent: Instant) -> Result<(), Failure> {
    clock::synchronize(status.try_get(0)?, sent.elapsed());
    if status.try_get(1)? {
        return Err(Failure::outage("it is read-only"));
    }
    let version = format::check_readable(status.try_get::<_, i64>(2)? as usize);
    version.map(drop).map_err(|error| Failure::outage(error.message()))
}
