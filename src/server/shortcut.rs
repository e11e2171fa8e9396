//! A plain `tools/call` in a 2025 session, answered as one JSON body. rmcp would open an event stream for it
//! and pass it through the session's one task, which is many times slower.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::model::{RequestId, ServerJsonRpcMessage, ServerResult};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::mcp::Mcp;
use crate::domain::Caller;
use crate::hub::Request;
use crate::value::{Map, Value};

#[derive(Deserialize)]
struct Message {
    jsonrpc: String,
    id: Option<RequestId>,
    method: String,
    params: Params,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    name: Option<String>,
    #[serde(default)]
    arguments: Map,
    #[serde(default, rename = "_meta")]
    meta: Map,
    request_id: Option<RequestId>,
}

#[derive(Default)]
pub struct Shortcut {
    /// By session and request.
    under_way: Arc<Mutex<HashMap<(String, RequestId), CancellationToken>>>,
}

impl Shortcut {
    /// Gives nothing for a message that is rmcp's to answer: any other, or one that asks for progress.
    pub async fn answer(
        &self,
        mcp: &Mcp,
        caller: &Arc<Caller>,
        session: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<Response> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let is_usual = header("content-type")? == "application/json"
            && header("accept")?.contains("application/json")
            && header("mcp-protocol-version")
                .is_none_or(|version| matches!(version, "2025-03-26" | "2025-06-18" | "2025-11-25"));
        let Message { jsonrpc, id, method, params } = serde_json::from_slice(body).ok().filter(|_| is_usual)?;
        if method == "notifications/cancelled" {
            self.under_way.lock().get(&(session.to_owned(), params.request_id?))?.cancel();
            return None;
        }
        if jsonrpc != "2.0"
            || method != "tools/call"
            || params.meta.keys().any(|key| key == "progressToken" || key.starts_with("io.modelcontextprotocol/"))
        {
            return None;
        }
        let (key, name, cancel) = ((session.to_owned(), id?), params.name?, CancellationToken::new());
        self.under_way.lock().insert(key.clone(), cancel.clone());
        let (mcp, caller, under_way) = (mcp.clone(), caller.clone(), self.under_way.clone());
        // On a task of its own, since in this era a dropped connection is no cancel.
        let answering = tokio::spawn(async move {
            let answer = mcp
                .answer(Request { cancel: Some(&cancel), ..Request::new(caller, &name, Value::from(params.arguments)) })
                .await;
            under_way.lock().remove(&key);
            match answer {
                Ok(mut result) => {
                    result.result_type = None;
                    ServerJsonRpcMessage::response(ServerResult::CallToolResult(result), key.1)
                }
                Err(error) => ServerJsonRpcMessage::error(error, Some(key.1)),
            }
        });
        Some(answering.await.map_or_else(
            |_| axum::http::StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            |answer| Json(answer).into_response(),
        ))
    }
}
