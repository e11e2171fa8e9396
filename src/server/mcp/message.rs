//! JSON-RPC messages as they arrive, and the responses to calls.
//!
//! A *call* is a request that runs a script: `tools/call`, `prompts/get` or `resources/read`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rmcp::ErrorData;
use rmcp::model::{ProtocolVersion, RequestId};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::McpResult;
use crate::value::{Map, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum CallMethod {
    CallTool,
    GetPrompt,
    ReadResource,
}

impl CallMethod {
    const ALL: [Self; 3] = [Self::CallTool, Self::GetPrompt, Self::ReadResource];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::CallTool => "tools/call",
            Self::GetPrompt => "prompts/get",
            Self::ReadResource => "resources/read",
        }
    }
}

pub enum IncomingMessage<'a> {
    Call(CallRequest),
    /// Any other request, or a notification.
    Other {
        method: Cow<'a, str>,
        params: &'a str,
        is_request: bool,
    },
    /// The client's answer to a request of ours. It is `None` for an error.
    Response {
        id: RequestId,
        result: Option<Value>,
    },
}

pub struct CallRequest {
    pub id: RequestId,
    pub method: CallMethod,
    /// A tool's or a prompt's name, or a resource's URI.
    pub name: String,
    /// As they were written. They are an object, or null.
    pub arguments: Option<Box<RawValue>>,
    pub meta: RequestMeta,
    pub input_responses: BTreeMap<String, Value>,
    pub request_state: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct RequestMeta {
    #[serde(rename = "progressToken")]
    pub progress_token: Option<RequestId>,
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub version: Option<ProtocolVersion>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<ClientCapabilities>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    pub log_level: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct ClientCapabilities {
    elicitation: Option<ElicitationModes>,
}

#[derive(Deserialize)]
struct ElicitationModes {
    form: Option<serde::de::IgnoredAny>,
    url: Option<serde::de::IgnoredAny>,
}

impl ClientCapabilities {
    /// A client that names no mode takes forms.
    pub fn supports_forms(&self) -> bool {
        self.elicitation.as_ref().is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<Cow<'a, str>>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    result: Option<Value>,
    error: Option<serde::de::IgnoredAny>,
}

fn even_if_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallParams {
    name: Option<String>,
    uri: Option<String>,
    arguments: Option<Box<RawValue>>,
    #[serde(rename = "_meta")]
    meta: Option<RequestMeta>,
    input_responses: Option<BTreeMap<String, Value>>,
    request_state: Option<String>,
}

#[derive(Serialize)]
pub struct RpcResponse {
    jsonrpc: &'static str,
    id: Option<RequestId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorData>,
}

impl RpcResponse {
    pub fn new(id: impl Into<Option<RequestId>>, answer: McpResult<Value>) -> Self {
        let (result, error) = match answer {
            Ok(result) => (Some(result), None),
            Err(error) => (None, Some(error)),
        };
        Self { jsonrpc: "2.0", id: id.into(), result, error }
    }
}

impl<'a> IncomingMessage<'a> {
    /// The error is the response to a malformed message. It never quotes the message, which may hold a secret.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Box<RpcResponse>> {
        let invalid = |id: Option<RequestId>, problem: &'static str| {
            Box::new(RpcResponse::new(id, Err(ErrorData::invalid_request(problem, None))))
        };
        let bytes = without_bom(bytes).trim_ascii_start();
        let envelope: Envelope = match serde_json::from_slice(bytes) {
            Ok(envelope) if bytes.starts_with(b"{") => envelope,
            _ if let Err(error) = serde_json::from_slice::<serde::de::IgnoredAny>(bytes) => {
                let problem = format!("the message is not JSON: see column {}", error.column());
                return Err(Box::new(RpcResponse::new(None, Err(ErrorData::parse_error(problem, None)))));
            }
            _ => return Err(invalid(None, "a message is one JSON-RPC object; batches are not supported")),
        };
        let id = envelope.id.and_then(|id| serde_json::from_str::<RequestId>(id.get()).ok());
        let Some(method) = envelope.method else {
            return match (id, envelope.result.is_some() || envelope.error.is_some()) {
                (Some(id), true) => Ok(Self::Response { id, result: envelope.result }),
                // An error is never answered, or two peers could go on for ever.
                (None, true) => Ok(Self::Response { id: RequestId::Number(-1), result: None }),
                (id, false) => Err(invalid(id, "the message has no `method`")),
            };
        };
        if envelope.id.is_some() && id.is_none() {
            return Err(invalid(None, "a request's `id` is a string or an integer"));
        }
        if envelope.jsonrpc.as_deref() != Some("2.0") {
            return Err(invalid(id, "the message needs `\"jsonrpc\": \"2.0\"`"));
        }
        let borrowed = serde_json::from_str(method.get()).map(Cow::Borrowed);
        let Ok(method) = borrowed.or_else(|_| serde_json::from_str::<String>(method.get()).map(Cow::Owned)) else {
            return Err(invalid(id, "`method` is a string"));
        };
        let params = envelope.params.map_or("{}", RawValue::get);
        match (id, CallMethod::ALL.into_iter().find(|call| call.as_str() == method)) {
            (Some(id), Some(method)) => CallRequest::parse(id, method, params).map(Self::Call),
            (id, _) if !params.starts_with('{') => Err(invalid(id, "`params` is an object")),
            (id, _) => Ok(Self::Other { method, params, is_request: id.is_some() }),
        }
    }
}

impl CallRequest {
    fn parse(id: RequestId, method: CallMethod, params: &str) -> Result<Self, Box<RpcResponse>> {
        let invalid =
            |problem: String| Box::new(RpcResponse::new(id.clone(), Err(ErrorData::invalid_params(problem, None))));
        let parsed: CallParams = serde_json::from_str(params).map_err(|_| {
            let tracked = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(params));
            let path = tracked.map(|_: CallParams| ()).err().map(|error| error.path().to_string());
            invalid(format!("`params` is malformed at `{:.100}`", path.unwrap_or_default()))
        })?;
        let (field, name) =
            if method == CallMethod::ReadResource { ("uri", parsed.uri) } else { ("name", parsed.name) };
        let name = name.ok_or_else(|| invalid(format!("`params` has no `{field}`")))?;
        if parsed.arguments.as_ref().is_some_and(|arguments| !arguments.get().starts_with('{')) {
            return Err(invalid("`arguments` is an object".into()));
        }
        Ok(Self {
            id,
            method,
            name,
            arguments: parsed.arguments,
            meta: parsed.meta.unwrap_or_default(),
            input_responses: parsed.input_responses.unwrap_or_default(),
            request_state: parsed.request_state,
        })
    }

    /// It is of a revision that has no handshake, and carries what a session would know.
    pub fn is_stateless(&self) -> bool {
        self.meta.version.as_ref().is_some_and(|version| is_stateless(version.as_str()))
    }

    /// Checks what a request must say of itself, which is all that a session would know if it has none.
    pub fn check_meta(&self, has_session: bool) -> McpResult<()> {
        if let Some(version) = &self.meta.version
            && !ProtocolVersion::KNOWN_VERSIONS.contains(version)
        {
            return Err(ErrorData::unsupported_protocol_version(version.clone(), ProtocolVersion::KNOWN_VERSIONS));
        }
        let missing = match (&self.meta.version, &self.meta.capabilities) {
            _ if has_session && !self.is_stateless() => return Ok(()),
            (None, _) => "protocolVersion",
            (_, None) => "clientCapabilities",
            _ => return Ok(()),
        };
        let problem =
            format!("with no `initialize` first, a request needs `io.modelcontextprotocol/{missing}` in `_meta`");
        Err(ErrorData::invalid_params(problem, None))
    }
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Revisions are dates, so they sort as text.
pub fn is_stateless(version: &str) -> bool {
    version >= ProtocolVersion::V_2026_07_28.as_str()
}

pub fn parse_arguments(arguments: Option<&RawValue>) -> McpResult<Map> {
    serde_json::from_str(arguments.map_or("{}", RawValue::get))
        .map_err(|_| ErrorData::invalid_params("`arguments` nest too deep, or hold a number that is too large", None))
}

/// A message as one line.
pub fn to_line(message: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::with_capacity(256);
    _ = serde_json::to_writer(&mut line, message);
    line.push(b'\n');
    line
}
