//! The definition of a connector: an MCP server or a REST API that the hub uses as a client.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use url::Url;

use super::{Allowlist, ApiSettings, Tool, tool_name};
use crate::error::Result;
use crate::value::{self, List, Value};

#[derive(Clone)]
pub struct Connector {
    /// The sanitized name, as it appears in its tools' names.
    pub name: String,
    /// What its tools have in common: scope, source, guard and timeout. It also replaces each of them while the server
    /// is unavailable, so that a connector of the same name in a wider scope stays shadowed.
    pub placeholder: Arc<Tool>,
    /// `None` if the connector is disabled.
    pub transport: Option<Transport>,
    /// Set for `openapi`, even if it is disabled, since `check` and tests read its spec.
    pub api: Option<Arc<ApiSettings>>,
    /// If set, the hub uses only these of the server's tools.
    pub only: Option<Allowlist>,
    /// The hub never uses these.
    pub excluded: Allowlist,
    /// The tools that callers with no agent get over MCP and the API.
    pub relay: Allowlist,
    pub relays_prompts: bool,
    pub relays_resources: bool,
    /// Whether its tools and prompts are named `mcp__<server>__<name>`, and not by the server's names alone.
    pub uses_prefix: bool,
    /// The values of the variables that its `env` and `headers` refer to.
    pub secrets: Vec<String>,
    /// Whether each person signs in separately. If so, the hub itself never connects.
    pub per_user: bool,
}

impl Connector {
    pub const PREFIX: &str = tool_name::CONNECTOR_PREFIX;
    /// Leaves space for a tool's name after `mcp__<server>__`.
    const MAX_NAME_LENGTH: usize = 40;

    /// Returns the permission that a person needs to connect their account to it.
    pub fn permission(&self) -> String {
        format!("connector_{}", self.name)
    }

    /// Returns the server's own name for one of this connector's tools or prompts, given its prefixed name.
    pub fn strip_prefix<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(&self.placeholder.name)?.strip_prefix("__")
    }

    /// Whether the hub uses a tool, given whether a list has either of the tool's names.
    pub fn imports(&self, is_listed_in: impl Fn(&Allowlist) -> bool) -> bool {
        self.only.as_ref().is_none_or(&is_listed_in) && !is_listed_in(&self.excluded)
    }

    /// Returns a copy of this connector that is signed in as `person`.
    pub fn for_person(&self, person: &str, since: i64) -> Self {
        let mut personal = Self { per_user: false, ..self.clone() };
        if let Some(Transport::Remote { access, .. }) = &mut personal.transport {
            access.account = Some(ConnectorAccount { person: person.to_owned(), app: self.name.clone(), since });
        }
        personal
    }

    /// Makes a server's name usable within tool names, since other MCP clients allow any name. The result has only
    /// valid characters, and no `__`, which separates it from the tool. An empty or overlong one gets a hash.
    pub fn sanitize_name(name: &str) -> String {
        let is_separator = |c| c == '_' || !tool_name::is_valid_char(c);
        let words: Vec<_> = name.split(is_separator).filter(|word| !word.is_empty()).collect();
        let sanitized = words.join("_");
        if (1..=Self::MAX_NAME_LENGTH).contains(&sanitized.len()) {
            return sanitized;
        }
        format!("{sanitized:.30}{:.6}", value::digest([name]))
    }
}

#[derive(Clone, PartialEq)]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String>, cwd: PathBuf },
    Remote { url: Url, headers: BTreeMap<String, String>, protocol: Protocol, access: RemoteAccess },
    OpenApi(Arc<ApiSettings>),
}

impl Transport {
    /// The transport for a server that needs no sign-in, or uses the hub's.
    pub fn plain_http(url: Url, headers: BTreeMap<String, String>) -> Self {
        Self::Remote { url, headers, protocol: Protocol::StreamableHttp, access: RemoteAccess::default() }
    }

    /// Returns the person that this connection belongs to, or `None` if it is the hub's.
    pub fn person(&self) -> Option<&str> {
        match self {
            Self::Remote { access, .. } => Some(&access.account.as_ref()?.person),
            Self::Stdio { .. } | Self::OpenApi(_) => None,
        }
    }
}

/// How the hub signs in to a remote server, and which addresses the server may have.
#[derive(Clone, Default, PartialEq)]
pub struct RemoteAccess {
    pub oauth: OAuthClient,
    /// The person whose credentials are used. If it is `None`, the hub's are.
    pub account: Option<ConnectorAccount>,
    pub public_only: bool,
}

/// A pre-registered OAuth client, for a provider without dynamic client registration.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuthClient {
    #[serde(alias = "clientId", alias = "CLIENT_ID")]
    pub client_id: Option<String>,
    #[serde(alias = "clientSecret", alias = "CLIENT_SECRET")]
    pub client_secret: Option<String>,
    #[serde(alias = "callbackPort")]
    pub callback_port: u16,
    /// Each may be several, separated by spaces.
    #[serde(deserialize_with = "string_or_list")]
    pub scopes: List<String>,
    /// Where the provider's metadata is, if the server does not lead to it.
    #[serde(alias = "authServerMetadataUrl")]
    pub metadata_url: Option<String>,
}

fn string_or_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<List<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(line) => Ok(List(vec![line])),
        list => List::deserialize(list).map_err(serde::de::Error::custom),
    }
}

/// One person's sign-in to a connector.
#[derive(Clone, PartialEq)]
pub struct ConnectorAccount {
    pub person: String,
    pub app: String,
    /// When they signed in. A new sign-in makes a new connection.
    pub since: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    StreamableHttp,
    Sse,
    /// Streamable HTTP, or HTTP+SSE if the server refuses that.
    Either,
}

/// A connector's current definitions under their prefixed names, or the reason why it has none.
pub struct ConnectorTools {
    pub connector: Arc<Connector>,
    pub tools: Result<Vec<Tool>>,
}
