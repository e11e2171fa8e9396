//! A plain `tools/call`, answered without rmcp, whose general path costs more than the call itself.
//! Whatever is in any way unusual is left to rmcp: progress, log lines, questions, and every mistake.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::exchange::cannot_be_asked;
use super::{Mcp, implementation};
use crate::domain::{Asker, Caller, Question};
use crate::error::Result;
use crate::hub::Request;
use crate::value::{Map, Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message<'a> {
    jsonrpc: &'a str,
    id: Option<RequestId>,
    method: &'a str,
    params: Params,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Params {
    name: Option<String>,
    #[serde(default)]
    arguments: Map,
    #[serde(rename = "_meta")]
    meta: Option<Meta>,
    request_id: Option<RequestId>,
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: String,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Map,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    _client: Option<rmcp::model::Implementation>,
}

pub struct Plain {
    pub name: String,
    /// It is of the era that has no session.
    pub is_modern: bool,
    id: RequestId,
    args: Map,
}

/// The calls of one session that are under way.
#[derive(Default)]
pub struct Shortcut(Mutex<HashMap<RequestId, CancellationToken>>);

/// A 2026 client that takes no questions, and whether the call had one for it.
#[derive(Default)]
struct Unasked(AtomicBool);

#[async_trait]
impl Asker for Unasked {
    async fn ask(&self, _: Question) -> Result<Option<Map>> {
        self.0.store(true, Ordering::Relaxed);
        Err(Question::unanswerable())
    }
}

impl Plain {
    pub const MODERN: &str = "2026-07-28";

    /// Whether a 2025 session must go through rmcp from this message on, since its client may be asked or told things.
    pub fn ends_with(message: &[u8]) -> bool {
        let message: Value = serde_json::from_slice(message).unwrap_or_default();
        message["method"] == "logging/setLevel" || message["params"]["capabilities"].get("elicitation").is_some()
    }
}

impl Shortcut {
    /// Gives the call if the message is a plain one. A cancel is acted on here, and is then rmcp's too.
    pub fn read(&self, message: &[u8]) -> Option<Plain> {
        let Message { jsonrpc, id, method, params } = serde_json::from_slice(message).ok()?;
        if method == "notifications/cancelled" {
            self.0.lock().get(params.request_id.as_ref()?)?.cancel();
        }
        let is_plain = |meta: &Meta| meta.version == Plain::MODERN && !meta.capabilities.contains_key("elicitation");
        let is_plain = jsonrpc == "2.0" && method == "tools/call" && params.meta.as_ref().is_none_or(is_plain);
        Some(Plain { name: params.name?, is_modern: params.meta.is_some(), id: id?, args: params.arguments })
            .filter(|_| is_plain)
    }

    /// Gives the response, or nothing if the client cancelled. From the moment that this is called, a cancel finds it.
    pub fn answer(
        self: &Arc<Self>,
        mcp: Mcp,
        caller: Arc<Caller>,
        call: Plain,
    ) -> impl Future<Output = Option<Value>> + use<> {
        let (Plain { name, is_modern, id, args }, cancel, all) = (call, CancellationToken::new(), self.clone());
        self.0.lock().insert(id.clone(), cancel.clone());
        async move {
            let unasked = is_modern.then(Arc::<Unasked>::default);
            let asker = unasked.clone().map(|unasked| unasked as _);
            let answer = mcp
                .tool_result(Request { cancel: Some(&cancel), asker, ..Request::new(caller, &name, args.into()) })
                .await;
            let answer = if unasked.is_some_and(|unasked| unasked.0.load(Ordering::Relaxed)) {
                Err(cannot_be_asked())
            } else {
                answer
            };
            all.0.lock().remove(&id);
            let mut response = json!({ "jsonrpc": "2.0", "id": id });
            match answer {
                Ok(result) => response["result"] = result,
                Err(error) => response["error"] = json!(error),
            }
            if let Some(result) = response.get_mut("result").filter(|_| is_modern) {
                (result["resultType"], result["_meta"]) =
                    ("complete".into(), json!({ "io.modelcontextprotocol/serverInfo": implementation() }));
            }
            Some(response).filter(|_| !cancel.is_cancelled())
        }
    }
}
