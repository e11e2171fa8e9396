//! Parses incoming JSON-RPC messages, and serializes outgoing ones.
//!
//! A *call* is a request that runs a script: `tools/call`, `prompts/get` or `resources/read`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rmcp::ErrorData;
use rmcp::model::{ProtocolVersion, RequestId};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::value::{Map, Value};

pub type McpResult<T> = Result<T, ErrorData>;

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
    /// The client's response to a request from the server. `result` is `None` for an error.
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
    /// The unparsed JSON object, or `None` if it is absent or null.
    pub arguments: Option<Box<RawValue>>,
    pub meta: RequestMeta,
    /// The answers to questions, by name, in a request that resumes a parked call.
    pub input_responses: BTreeMap<String, Value>,
    /// Names the parked call to resume.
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
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    _client_info: Option<IgnoredAny>,
    #[serde(flatten)]
    pub other: Map,
}

#[derive(Default, Deserialize)]
pub struct ClientCapabilities {
    elicitation: Option<ElicitationModes>,
}

#[derive(Deserialize)]
struct ElicitationModes {
    form: Option<IgnoredAny>,
    url: Option<IgnoredAny>,
}

impl ClientCapabilities {
    /// A client that declares elicitation and names no mode supports forms.
    pub fn supports_forms(&self) -> bool {
        self.elicitation.as_ref().is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<Cow<'a, str>>,
    #[serde(borrow, default, deserialize_with = "deserialize_present")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    result: Option<Value>,
    error: Option<IgnoredAny>,
}

/// Reads `null` as `Some`, so that a null field can be distinguished from a missing one.
fn deserialize_present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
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
    pub fn into_result(self) -> McpResult<Value> {
        self.error.map_or(Ok(self.result.unwrap_or_default()), Err)
    }

    pub fn new(id: impl Into<Option<RequestId>>, outcome: McpResult<Value>) -> Self {
        let (result, error) = match outcome {
            Ok(result) => (Some(result), None),
            Err(error) => (None, Some(error)),
        };
        Self { jsonrpc: "2.0", id: id.into(), result, error }
    }
}

impl<'a> IncomingMessage<'a> {
    /// The error is the response to a malformed message. It never quotes the message, which may contain a secret.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Box<RpcResponse>> {
        let envelope = Envelope::parse(bytes)?;
        let id = envelope.id.and_then(|id| serde_json::from_str::<RequestId>(id.get()).ok());
        let Some(method) = envelope.method else { return Self::parse_response(id, envelope) };
        if envelope.id.is_some() && id.is_none() {
            return Err(invalid_request(None, "a request's `id` must be a string or an integer"));
        }
        if envelope.jsonrpc.as_deref() != Some("2.0") {
            return Err(invalid_request(id, "the message needs `\"jsonrpc\": \"2.0\"`"));
        }
        let Some(method) = parse_string(method) else {
            return Err(invalid_request(id, "`method` must be a string"));
        };
        let params = envelope.params.map_or("{}", RawValue::get);
        let call_method = CallMethod::ALL.into_iter().find(|call| call.as_str() == method);
        match (id, call_method) {
            (Some(id), Some(method)) => CallRequest::parse(id, method, params).map(Self::Call),
            (id, _) if !params.starts_with('{') => Err(invalid_request(id, "`params` must be an object")),
            (id, _) => Ok(Self::Other { method, params, is_request: id.is_some() }),
        }
    }

    /// Parses a message that has no `method`.
    fn parse_response(id: Option<RequestId>, envelope: Envelope) -> Result<Self, Box<RpcResponse>> {
        if envelope.result.is_none() && envelope.error.is_none() {
            return Err(invalid_request(id, "the message has no `method`"));
        }
        match id {
            Some(id) => Ok(Self::Response { id, result: envelope.result }),
            // This id matches no request. An error is never answered, or two peers could trade errors for ever.
            None => Ok(Self::Response { id: RequestId::Number(-1), result: None }),
        }
    }
}

impl<'a> Envelope<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Box<RpcResponse>> {
        let bytes = without_bom(bytes).trim_ascii_start();
        // serde would also read a struct from an array.
        if let Ok(envelope) = serde_json::from_slice(bytes)
            && bytes.starts_with(b"{")
        {
            return Ok(envelope);
        }
        if let Err(error) = serde_json::from_slice::<IgnoredAny>(bytes) {
            let message = format!("the message is not JSON: {error}");
            return Err(Box::new(RpcResponse::new(None, Err(ErrorData::parse_error(message, None)))));
        }
        Err(invalid_request(None, "a message must be one JSON-RPC object; batches are not supported"))
    }
}

fn invalid_request(id: Option<RequestId>, message: &'static str) -> Box<RpcResponse> {
    Box::new(RpcResponse::new(id, Err(ErrorData::invalid_request(message, None))))
}

/// Allocates only if the string contains an escape.
fn parse_string(json: &RawValue) -> Option<Cow<'_, str>> {
    match serde_json::from_str(json.get()) {
        Ok(borrowed) => Some(Cow::Borrowed(borrowed)),
        Err(_) => serde_json::from_str::<String>(json.get()).ok().map(Cow::Owned),
    }
}

/// Parses malformed `params` again to find the field at fault. Tracking the path would slow down the first parse.
fn malformed_path(params: &str) -> String {
    match serde_path_to_error::deserialize::<_, CallParams>(&mut serde_json::Deserializer::from_str(params)) {
        Ok(_) => String::new(),
        Err(error) => error.path().to_string(),
    }
}

impl CallRequest {
    fn parse(id: RequestId, method: CallMethod, params: &str) -> Result<Self, Box<RpcResponse>> {
        let invalid_params =
            |message: String| Box::new(RpcResponse::new(id.clone(), Err(ErrorData::invalid_params(message, None))));
        let Ok(parsed) = serde_json::from_str::<CallParams>(params) else {
            return Err(invalid_params(format!("`params` is malformed at `{:.100}`", malformed_path(params))));
        };
        let (field, name) = match method {
            CallMethod::ReadResource => ("uri", parsed.uri),
            CallMethod::CallTool | CallMethod::GetPrompt => ("name", parsed.name),
        };
        let name = name.ok_or_else(|| invalid_params(format!("`params` has no `{field}`")))?;
        if parsed.arguments.as_ref().is_some_and(|arguments| !arguments.get().starts_with('{')) {
            return Err(invalid_params("`arguments` must be an object".into()));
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

    /// Whether the request's protocol version has no handshake, so that `_meta` carries what a session would know.
    pub fn is_stateless(&self) -> bool {
        self.meta.version.as_ref().is_some_and(|version| is_stateless(version.as_str()))
    }

    /// Checks `_meta`. A request that is stateless or has no session must state its version and capabilities there.
    pub fn check_meta(&self, has_session: bool) -> McpResult<()> {
        if let Some(version) = &self.meta.version
            && !ProtocolVersion::KNOWN_VERSIONS.contains(version)
        {
            return Err(ErrorData::unsupported_protocol_version(version.clone(), ProtocolVersion::KNOWN_VERSIONS));
        }
        if has_session && !self.is_stateless() {
            return Ok(());
        }
        let missing = match (&self.meta.version, &self.meta.capabilities) {
            (None, _) => "protocolVersion",
            (_, None) => "clientCapabilities",
            _ => return Ok(()),
        };
        let message =
            format!("with no `initialize` first, a request needs `io.modelcontextprotocol/{missing}` in `_meta`");
        Err(ErrorData::invalid_params(message, None))
    }
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Protocol versions are dates, so they sort as text.
pub fn is_stateless(version: &str) -> bool {
    version >= ProtocolVersion::V_2026_07_28.as_str()
}

pub fn parse_arguments(arguments: Option<&RawValue>) -> McpResult<Map> {
    serde_json::from_str(arguments.map_or("{}", RawValue::get)).map_err(|_| {
        ErrorData::invalid_params("`arguments` are nested too deep, or contain a number that is too large", None)
    })
}

/// Serializes a message as one line of JSON, with its newline.
pub fn to_line(message: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::with_capacity(256);
    _ = serde_json::to_writer(&mut line, message);
    line.push(b'\n');
    line
}
