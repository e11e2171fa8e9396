//! JSON-RPC over one transport: requests that wait for their responses, and a task that reads what the server sends.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::elicitation;
use super::errors::{RequestError, connection_closed};
use super::inbox::{BackgroundWork, Inbox, Response};
use super::server::UpstreamServer;
use super::transport::{ClientTransport, HeaderParams, SendOptions};
use crate::domain::Call;
use crate::error::Error;
use crate::value::{Map, Value, json};

/// The most questions from the server, and notifications to it, that are queued. As many again may be in progress.
const MAX_BACKGROUND_WORK: usize = 256;
/// How long queued notifications have to be sent when the connection closes.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// Dropping it closes the transport, and stops the process of a stdio server.
pub(super) struct Connection {
    shared: Arc<Shared>,
    _close_on_drop: DropGuard,
}

struct Shared {
    transport: Box<dyn ClientTransport>,
    inbox: Inbox,
    /// Why the connection should not be used any more. The first reason wins.
    ended: SetOnce<Error>,
}

#[derive(Default)]
pub(super) struct RequestOptions<'a> {
    /// The call that gets the request's progress, log messages and questions. The request stops when it does.
    pub call: Option<&'a Arc<Call>>,
    pub header_params: Option<&'a HeaderParams>,
    /// For `subscriptions/listen`: signals that the server has acknowledged it.
    pub acknowledged: Option<oneshot::Sender<()>>,
    /// Whether the server is told if the request is abandoned.
    pub notify_if_cancelled: bool,
}

impl Connection {
    pub fn start(server: &UpstreamServer, transport: impl ClientTransport + 'static) -> Self {
        let (sender, background_work) = mpsc::channel(MAX_BACKGROUND_WORK);
        let inbox = Inbox::new(server.clone(), sender);
        let shared = Arc::new(Shared { transport: Box::new(transport), inbox, ended: SetOnce::new() });
        let close = server.connectors.closing.child_token();
        server.connectors.tasks.spawn(run(shared.clone(), background_work, close.clone()));
        Self { shared, _close_on_drop: close.drop_guard() }
    }

    pub fn transport(&self) -> &dyn ClientTransport {
        &*self.shared.transport
    }

    pub fn inbox(&self) -> &Inbox {
        &self.shared.inbox
    }

    pub async fn request(&self, method: &str, mut params: Map, options: RequestOptions<'_>) -> Response {
        let RequestOptions { call, header_params, acknowledged, notify_if_cancelled } = options;
        let inbox = self.inbox();
        let (id, response) = inbox.register(call, acknowledged)?;
        let mut guard = RequestGuard { inbox, id, call, notify_if_cancelled };
        if call.is_some() {
            params.entry("_meta").or_insert_with(|| json!({}))["progressToken"] = id.into();
        }
        let mut message = json!({ "jsonrpc": "2.0", "id": id, "method": method });
        message["params"] = params.into();

        let exchange = async {
            let options = SendOptions { deadline: call.map(|call| call.deadline), header_params };
            if let Err(failure) = self.transport().send(&message, options, inbox).await {
                guard.notify_if_cancelled = false;
                return Err(failure);
            }
            response.await.unwrap_or_else(|_| Err(RequestError::Lost(connection_closed())))
        };
        let Some(call) = call else { return exchange.await };
        tokio::select! {
            biased;
            response = exchange => response,
            reason = call.stopped() => Err(RequestError::Failed(reason)),
        }
    }

    pub async fn notify(&self, method: &str) -> Result<(), RequestError> {
        let message = json!({ "jsonrpc": "2.0", "method": method });
        self.transport().send(&message, SendOptions::default(), self.inbox()).await
    }

    pub fn is_usable(&self) -> bool {
        !self.shared.ended.initialized()
    }

    /// Makes the supervisor open a new connection. Calls in progress keep this one.
    pub fn invalidate(&self, reason: Error) {
        _ = self.shared.ended.set(reason);
    }

    /// Waits until the connection has ended, and returns the reason.
    pub async fn ended(&self) -> Error {
        self.shared.ended.wait().await.clone()
    }
}

/// Forgets a request that nobody waits for any more.
struct RequestGuard<'a> {
    inbox: &'a Inbox,
    id: u64,
    call: Option<&'a Arc<Call>>,
    notify_if_cancelled: bool,
}

impl Drop for RequestGuard<'_> {
    fn drop(&mut self) {
        let was_unanswered = self.inbox.forget(self.id);
        if was_unanswered && self.notify_if_cancelled {
            let mut params = json!({ "requestId": self.id });
            if let Some(Err(reason)) = self.call.map(|call| call.check()) {
                params["reason"] = reason.message().into();
            }
            let message = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params });
            self.inbox.queue(BackgroundWork::Send(message));
        }
    }
}

/// Runs until either side ends the connection, and then shuts it down.
async fn run(shared: Arc<Shared>, mut queue: mpsc::Receiver<BackgroundWork>, close: CancellationToken) {
    let Shared { transport, inbox, ended } = &*shared;
    let mut in_progress = FuturesUnordered::new();
    let mut receive = transport.receive(inbox);
    loop {
        tokio::select! {
            () = &mut receive => break,
            () = close.cancelled() => break,
            Some(work) = queue.recv(), if in_progress.len() < MAX_BACKGROUND_WORK => {
                in_progress.push(do_background_work(&shared, work));
            }
            Some(()) = in_progress.next() => {}
        }
    }
    drop(receive);
    while let Ok(work) = queue.try_recv() {
        in_progress.push(do_background_work(&shared, work));
    }
    _ = tokio::time::timeout(FLUSH_TIMEOUT, in_progress.count()).await;
    let reason = transport.close().await;
    _ = ended.set(reason.clone());
    inbox.close(&reason);
}

async fn do_background_work(shared: &Shared, work: BackgroundWork) {
    let message = match work {
        BackgroundWork::Send(message) => message,
        BackgroundWork::Answer(request, call) => answer(&request, call.as_deref()).await,
    };
    _ = shared.transport.send(&message, SendOptions::default(), &shared.inbox).await;
}

/// Before protocol version 2026-07-28, an elicitation on stdio does not say which call it belongs to. With several
/// calls in progress it could reach the wrong person, so it then has no `call` and is cancelled.
async fn answer(request: &Value, call: Option<&Call>) -> Value {
    let mut response = json!({ "jsonrpc": "2.0", "id": request["id"] });
    match request["method"].as_str() {
        Some("ping") => response["result"] = json!({}),
        Some("elicitation/create") => {
            let context = call.map(|call| &*call.context);
            response["result"] = elicitation::answer(context, "answer", &request["params"]).await;
        }
        _ => response["error"] = json!({ "code": -32601, "message": "the hub does not support this request" }),
    }
    response
}
