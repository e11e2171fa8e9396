//! One connection to a server, at the protocol revision that the two agree on.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProgressNotificationParam, ProgressToken,
    ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
    RunningService,
};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient};
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::link::Server;
use super::stdio::Program;
use super::{LARGEST_MESSAGE, oauth, questions, sse};
use crate::domain::{Event, Protocol, RequestContext, Transport};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::net;
use crate::value::json;

const GOODBYE_WITHIN: Duration = Duration::from_secs(1);
const REQUESTS_AT_ONCE: usize = 256;

/// What the server says unasked.
#[derive(Clone, Default)]
pub(super) struct Listener {
    list_changed: Arc<Notify>,
    /// Who is behind each request that is under way.
    pub watching: Arc<Mutex<HashMap<ProgressToken, Arc<RequestContext>>>>,
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("hubrun", env!("CARGO_PKG_VERSION"));
        info.protocol_version = ProtocolVersion::V_2025_11_25;
        info.capabilities.elicitation = serde_json::from_value(json!({ "form": {} })).ok();
        info
    }

    async fn on_progress(&self, notice: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        if let Some(context) = self.watching.lock().get(&notice.progress_token) {
            let text = notice.message.as_deref().map(|text| context.mask.text(text));
            context.emit(Event::Progress { done: notice.progress, total: notice.total, text: text.as_deref() });
        }
    }

    /// In this era a question does not say which call it is part of. With several under way it could reach the wrong person.
    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        _: rmcp::service::RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let context =
            Some(self.watching.lock()).filter(|all| all.len() == 1).and_then(|all| all.values().next().cloned());
        let answer = questions::answer(context.as_deref(), "answer", &json!(params)).await;
        serde_json::from_value(answer).map_err(|_| ErrorData::internal_error("the answer cannot be sent", None))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changed.notify_one();
    }
}

type Running = RunningService<RoleClient, Listener>;

/// Dropping it closes the connection and ends the program behind it.
pub(super) struct Session {
    pub peer: Peer<RoleClient>,
    pub listener: Listener,
    /// The OAuth token that it was opened with.
    token: Option<String>,
    ending: Arc<Ending>,
    _closes: DropGuard,
}

#[derive(Default)]
struct Ending {
    reason: OnceLock<Error>,
    came: CancellationToken,
}

impl Ending {
    fn set(&self, reason: Error) {
        self.reason.get_or_init(|| reason);
        self.came.cancel();
    }
}

impl Session {
    /// `refused_token` is an OAuth token that the server no longer takes.
    pub async fn open(server: &Server, refused_token: Option<String>) -> Result<Arc<Self>> {
        let Transport::Remote { url, headers, protocol, access } = &server.transport else {
            // Some old servers end at a first message that they do not know.
            let (running, program) = match start(server, auto()).await? {
                Ok(started) => started,
                Err(_) => start(server, ClientLifecycleMode::Initialize).await??,
            };
            return Ok(Self::keep(server, running, Some(program), None).await);
        };
        let mut token = oauth::token(server, url, access, refused_token).await?;
        let mut opened = reach(server, url, headers, *protocol, access.public_only, token.as_deref()).await;
        if token.is_some() && is_unauthorized(&opened) {
            token = oauth::token(server, url, access, token).await?;
            opened = reach(server, url, headers, *protocol, access.public_only, token.as_deref()).await;
        }
        let is_unexplained = is_unauthorized(&opened) && opened.as_ref().is_err_and(|error| error.hints().is_empty());
        let sign_in = is_unexplained.then(|| oauth::how_to_sign_in(server, access));
        Ok(Self::keep(server, opened.map_err(|error| error.with_hints(sign_in))?, None, token).await)
    }

    async fn keep(server: &Server, running: Running, mut program: Option<Program>, token: Option<String>) -> Arc<Self> {
        let (peer, listener, ending) = (running.peer().clone(), running.service().clone(), Arc::<Ending>::default());
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let (close, ended, listening) =
            (server.all.closing.child_token(), ending.clone(), listen(peer.clone(), listener.clone()));
        let _closes = close.clone().drop_guard();
        server.all.tasks.spawn(async move {
            let (hang_up, mut waiting) = (running.cancellation_token(), Box::pin(running.waiting()));
            let exited = async {
                match &mut program {
                    Some(program) => program.exited().await,
                    None => std::future::pending().await,
                }
            };
            let is_closed = tokio::select! {
                _ = &mut waiting => true,
                () = exited => false,
                () = close.cancelled() => false,
                () = listening => false,
            };
            hang_up.cancel();
            if !is_closed {
                _ = tokio::time::timeout(GOODBYE_WITHIN, waiting).await;
            }
            ended.set(match program {
                Some(program) => program.end().await,
                None => Error::failed("the connection closed"),
            });
        });
        Arc::new(Self { peer, listener, token, ending, _closes })
    }

    pub fn is_usable(&self) -> bool {
        !self.ending.came.is_cancelled() && !self.peer.is_transport_closed()
    }

    /// Asks for a new session. Calls under way keep this one.
    pub fn give_up(&self, reason: Error) {
        self.ending.set(reason);
    }

    pub async fn ended(&self) -> Error {
        self.ending.came.cancelled().await;
        self.ending.reason.get().cloned().unwrap_or_else(|| Error::failed("the connection closed"))
    }

    pub fn refused_token(&self) -> Option<String> {
        self.token.clone().filter(|_| self.ending.reason.get().is_some_and(|reason| reason.kind() == ErrorKind::Denied))
    }

    pub async fn list_changed(&self) {
        self.listener.list_changed.notified().await;
    }
}

/// From 2026-07-28 on, a server tells of changes only those who listen. This ends if that stream breaks.
async fn listen(peer: Peer<RoleClient>, listener: Listener) {
    let offered = peer.peer_info().is_some_and(|info| {
        info.protocol_version.as_str() >= ProtocolVersion::V_2026_07_28.as_str()
            && info.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true))
    });
    if offered
        && let Ok(mut subscription) = peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await
    {
        // The list may have changed between its first reading and now.
        listener.list_changed.notify_one();
        while let Ok(Some(_)) = subscription.next().await {
            listener.list_changed.notify_one();
        }
        return;
    }
    std::future::pending().await
}

fn auto() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    }
}

pub(super) fn unauthorized() -> Error {
    Error::denied("the server does not accept the hub's credentials")
}

fn is_unauthorized(opened: &Result<Running>) -> bool {
    opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::Denied)
}

async fn greet<E, A>(
    server: &Server,
    transport: impl IntoTransport<RoleClient, E, A>,
    mode: ClientLifecycleMode,
) -> Result<Running>
where
    E: std::error::Error + Send + Sync + 'static,
{
    Listener::default().serve_with_lifecycle(transport, mode).await.map_err(|error| match error {
        ref error if let Some(challenge) = error.auth_challenge() => server.challenged(challenge),
        error if error.is_authorization_required() => unauthorized(),
        ClientInitializeError::TransportError { error, .. } => super::tools::transport_failure(&error).0,
        other => Error::failed(format!("it did not begin as MCP says: {other}")),
    })
}

/// The outer error is final, and the inner one is the greeting's.
async fn start(server: &Server, mode: ClientLifecycleMode) -> Result<Result<(Running, Program)>> {
    let (program, transport) = Program::start(server)?;
    Ok(match greet(server, transport, mode).await {
        Ok(running) => Ok((running, program)),
        Err(error) => Err(Error::failed(format!("{}; {}", error.message(), program.end().await.message()))),
    })
}

async fn reach(
    server: &Server,
    url: &url::Url,
    headers: &BTreeMap<String, String>,
    protocol: Protocol,
    public_only: bool,
    token: Option<&str>,
) -> Result<Running> {
    let (mut sent, bearer) = (HeaderMap::new(), token.map(|token| format!("Bearer {token}")));
    for (name, value) in bearer
        .iter()
        .map(|bearer| ("authorization", bearer))
        .chain(headers.iter().map(|(name, value)| (name.as_str(), value)))
    {
        let wrong = || format!("the header {name:?} cannot be sent");
        sent.insert(HeaderName::try_from(name).context(wrong)?, HeaderValue::try_from(value).context(wrong)?);
    }
    // The headers are secrets, so they follow a redirect only within the server's origin.
    let origin = url.origin();
    let redirects = reqwest::redirect::Policy::custom(move |hop| {
        if hop.url().origin() == origin && hop.previous().len() < 5 { hop.follow() } else { hop.stop() }
    });
    let client = net::builder().default_headers(sent).redirect(redirects);
    if public_only {
        net::refuse_private(url).await.map_err(|error| error.with_kind(ErrorKind::Failed))?;
    }
    let client =
        if public_only { net::public_only(client) } else { client }.build().context(|| "cannot set up HTTP")?;

    if protocol != Protocol::StreamableHttp {
        match sse::Sse::open(client.clone(), url).await {
            Ok(transport) => return greet(server, transport, ClientLifecycleMode::Initialize).await,
            Err(error) if protocol == Protocol::Sse => return Err(error),
            Err(_) => {}
        }
    }
    let transport = || {
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .reinit_on_expired_session(true)
            .max_concurrent_requests(REQUESTS_AT_ONCE);
        StreamableHttpClientTransport::with_client(
            client.clone(),
            config.max_sse_event_size(LARGEST_MESSAGE).max_json_response_size(LARGEST_MESSAGE),
        )
    };
    match greet(server, transport(), auto()).await {
        Err(error) if error.kind() != ErrorKind::Denied => {
            greet(server, transport(), ClientLifecycleMode::Initialize).await
        }
        greeted => greeted,
    }
}
