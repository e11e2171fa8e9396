//! Runs each service that the hub lists, and starts it anew when its variables change.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;

use super::adapter::Adapter;
use super::messenger::Messenger;
use super::slack::Slack;
use super::whatsapp::WhatsApp;
use crate::backoff::Backoff;
use crate::domain::{Environment, Service};
use crate::error::{Error, RepeatingErrorLog, Result};
use crate::hub::Hub;
use crate::process::blocking;
use crate::value::{self, Value, json};

const QUEUE_INTERVAL: Duration = Duration::from_millis(200);
const APPROVAL_INTERVAL: Duration = Duration::from_secs(1);
const CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// Connecting fails sooner than this, so a listener that has lasted this long is connected.
const CONNECTED_AFTER: Duration = Duration::from_secs(25);

fn adapter(hub: &Hub, service: Service) -> Result<Box<dyn Adapter>> {
    Ok(match service {
        Service::Slack => Box::new(Slack::new(hub)?),
        Service::WhatsApp => Box::new(WhatsApp::new(hub)?),
    })
}

/// Says as whom the hub is connected, or what is wrong.
pub async fn check(hub: &Hub, service: Service) -> Result<String> {
    adapter(hub, service)?.check().await.map_err(|error| hub.mask().error(error))
}

fn status_key(service: Service) -> String {
    format!("status of {}", service.key())
}

/// Returns what a server last found: the text of `check`, or its error.
pub fn status(hub: &Hub, service: Service) -> Result<Option<Result<String>>> {
    hub.store().transient(&status_key(service))?.map(value::decode).transpose()
}

/// The services stop when the hub begins to close.
pub fn spawn(hub: &Hub) {
    for service in Service::ALL {
        let hub = hub.clone();
        tokio::spawn(async move { hub.shutdown().draining.run_until_cancelled(supervise(&hub, service)).await });
    }
}

async fn supervise(hub: &Hub, service: Service) {
    let mut changes = hub.changes();
    let configuration = || -> Option<Environment> {
        let snapshot = hub.snapshot();
        snapshot.catalog().settings.messaging.contains_key(&service).then(|| snapshot.catalog().environment.clone())
    };
    loop {
        let current = configuration();
        let changed = async { while changes.changed().await.is_ok() && configuration() == current {} };
        tokio::select! {
            () = changed => {}
            () = run(hub, service), if current.is_some() => {}
        }
    }
}

async fn run(hub: &Hub, service: Service) {
    match adapter(hub, service) {
        Ok(adapter) => {
            let messenger = Arc::new(Messenger::new(hub, service, adapter));
            let (failure, failures) = watch::channel(None);
            tokio::join!(work(&messenger), listen(&messenger, failure), keep_checking(&messenger, failures));
        }
        Err(error) => {
            report(hub, service, &Err(error));
            std::future::pending().await
        }
    }
}

async fn work(messenger: &Arc<Messenger>) {
    let (mut error_log, mut last_followed) = (RepeatingErrorLog::default(), Instant::now());
    loop {
        error_log.record(&blocking(|| {
            if last_followed.elapsed() > APPROVAL_INTERVAL {
                last_followed = Instant::now();
                messenger.follow_approvals()?;
            }
            messenger.spawn_due_queues()
        }));
        tokio::time::sleep(QUEUE_INTERVAL).await;
    }
}

/// Sets `failure` while it cannot stay connected.
async fn listen(messenger: &Messenger, failure: watch::Sender<Option<Error>>) {
    let mut backoff = Backoff::new(Duration::from_millis(500), CHECK_INTERVAL);
    let set_failure = |new: Option<Error>| failure.send_if_modified(|old| std::mem::replace(old, new) != *old);
    loop {
        let mut listening = messenger.adapter.listen();
        match timeout(CONNECTED_AFTER, &mut listening).await {
            Ok(result) => _ = set_failure(result.err()),
            Err(_) => {
                set_failure(None);
                backoff.reset();
                if let Err(error) = listening.await {
                    tracing::warn!("{}: {}", messenger.service.name(), messenger.hub.mask().error(error));
                }
            }
        }
        tokio::time::sleep(backoff.next_delay()).await;
    }
}

async fn keep_checking(messenger: &Messenger, mut listen_failures: watch::Receiver<Option<Error>>) {
    loop {
        let checked = messenger.adapter.check().await;
        let failure = listen_failures.borrow_and_update().clone();
        report(&messenger.hub, messenger.service, &checked.and_then(|state| failure.map_or(Ok(state), Err)));
        _ = timeout(CHECK_INTERVAL, listen_failures.changed()).await;
    }
}

/// Logs a change, and keeps the result for the console.
fn report(hub: &Hub, service: Service, result: &Result<String>) {
    let result = result.clone().map_err(|error: Error| hub.mask().error(error));
    if status(hub, service).ok().flatten().as_ref() != Some(&result) {
        match &result {
            Ok(state) => tracing::info!("{} {state}", service.name()),
            Err(error) => tracing::warn!("{}: {error}", service.name()),
        }
    }
    let stored: Value = json!(result);
    if let Err(error) = hub.store().set_transient(&status_key(service), stored, Duration::MAX) {
        tracing::warn!("{error}");
    }
}
