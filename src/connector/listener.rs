//! Handles the messages that a server initiates: progress, elicitations and changes to its list of tools.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProgressNotificationParam, ProgressToken,
    ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::NotificationContext;
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient};
use tokio::sync::Notify;

use super::elicitation;
use crate::domain::{Event, RequestContext};
use crate::value::json;

#[derive(Clone, Default)]
pub(super) struct ServerListener {
    tools_changed: Arc<Notify>,
    /// The context of each request that is in progress.
    pub active_requests: Arc<Mutex<HashMap<ProgressToken, Arc<RequestContext>>>>,
}

impl ServerListener {
    /// Waits until the server's list of tools may have changed.
    pub async fn tools_changed(&self) {
        self.tools_changed.notified().await;
    }

    /// From protocol version 2026-07-28 on, a server reports changes only to subscribers. This returns if the
    /// subscription breaks, and never returns if there is none.
    pub async fn subscribe_to_tool_changes(self, peer: Peer<RoleClient>) {
        let is_supported = peer.peer_info().is_some_and(|info| {
            info.protocol_version.as_str() >= ProtocolVersion::V_2026_07_28.as_str()
                && info.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true))
        });
        if is_supported
            && let Ok(mut subscription) = peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await
        {
            // The list may have changed since it was first read.
            self.tools_changed.notify_one();
            while let Ok(Some(_)) = subscription.next().await {
                self.tools_changed.notify_one();
            }
            return;
        }
        std::future::pending().await
    }

    /// Returns the context of the request in progress, if there is exactly one.
    fn only_active_request(&self) -> Option<Arc<RequestContext>> {
        let requests = self.active_requests.lock();
        if requests.len() == 1 { requests.values().next().cloned() } else { None }
    }
}

impl ClientHandler for ServerListener {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("hubrun", env!("CARGO_PKG_VERSION"));
        info.protocol_version = ProtocolVersion::V_2025_11_25;
        info.capabilities.elicitation = serde_json::from_value(json!({ "form": {} })).ok();
        info
    }

    async fn on_progress(&self, progress: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        if let Some(context) = self.active_requests.lock().get(&progress.progress_token) {
            let text = progress.message.as_deref().map(|text| context.mask.text(text));
            context.emit(Event::Progress { done: progress.progress, total: progress.total, text: text.as_deref() });
        }
    }

    /// Before protocol version 2026-07-28, an elicitation does not say which call it belongs to. With several calls
    /// in progress it could reach the wrong person, so it is then cancelled.
    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        _: rmcp::service::RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let context = self.only_active_request();
        let answer = elicitation::answer(context.as_deref(), "answer", &json!(params)).await;
        serde_json::from_value(answer).map_err(|_| ErrorData::internal_error("the answer cannot be sent", None))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}
