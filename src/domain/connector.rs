//! An MCP server whose tools the hub offers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use url::Url;

use super::{Allowlist, Tool};
use crate::error::Result;

#[derive(Clone)]
pub struct Connector {
    /// As it stands in its tools' names.
    pub name: String,
    /// What its tools have in common: scope, source, guard and timeout. It also stands for any of them
    /// while the server cannot be asked, so that a wider connector of the same name is not uncovered.
    pub placeholder: Arc<Tool>,
    /// There is none if it is disabled.
    pub transport: Option<Transport>,
    /// The only tools that are taken from the server.
    pub only: Option<Allowlist>,
    /// The tools that callers with no agent get over MCP and the API.
    pub relay: Allowlist,
    /// The values that variables gave to its `env` and `headers`.
    pub secrets: Vec<String>,
    /// Each person signs in to it for themselves, so the hub itself never connects.
    pub per_user: bool,
}

impl Connector {
    pub const PREFIX: &str = "mcp__";

    /// The permission that a person needs to connect their account to it.
    pub fn permission(&self) -> String {
        format!("connector_{}", self.name)
    }

    /// This connector, signed in as one person.
    pub fn for_person(&self, person: &str, since: i64) -> Self {
        let mut own = Self { per_user: false, ..self.clone() };
        if let Some(Transport::Remote { access, .. }) = &mut own.transport {
            access.account = Some(Account { person: person.to_owned(), app: self.name.clone(), since });
        }
        own
    }

    /// Leaves room for a tool's name behind `mcp__<server>__`.
    const LONGEST_NAME: usize = 40;

    /// Other clients allow any name. In a tool's name it must be legal, and have no `__`, which ends it.
    pub fn sanitize_name(written: &str) -> String {
        let words = written.split(|c| c == '_' || !Tool::is_name_character(c)).filter(|word| !word.is_empty());
        match words.collect::<Vec<_>>().join("_") {
            name if (1..=Self::LONGEST_NAME).contains(&name.len()) => name,
            name => format!("{name:.30}{:.6}", crate::value::digest([written])),
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String>, cwd: PathBuf },
    Remote { url: Url, headers: BTreeMap<String, String>, protocol: Protocol, access: RemoteAccess },
}

/// How a remote server is signed in to, and where it may be.
#[derive(Clone, Default, PartialEq)]
pub struct RemoteAccess {
    pub oauth: OAuthClient,
    /// Whose sign-in is used. With none it is the hub's.
    pub account: Option<Account>,
    pub public_only: bool,
}

/// For a provider that does not register clients by itself.
#[derive(Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuthClient {
    #[serde(alias = "clientId")]
    pub client_id: Option<String>,
    #[serde(alias = "clientSecret")]
    pub client_secret: Option<String>,
    #[serde(alias = "callbackPort")]
    pub callback_port: u16,
    pub scopes: crate::value::List<String>,
}

#[derive(Clone, PartialEq)]
pub struct Account {
    pub person: String,
    pub app: String,
    /// When they signed in. A new sign-in makes a new connection.
    pub since: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    StreamableHttp,
    Sse,
    /// HTTP+SSE if the server has it, and else Streamable HTTP.
    Either,
}

/// What a connector offers just now: its tools, or why it has none.
pub struct ConnectorTools {
    pub connector: Arc<Connector>,
    pub tools: Result<Vec<Arc<Tool>>>,
}

impl Transport {
    /// A server that needs no sign-in, or has the hub's.
    pub fn plain_http(url: Url, headers: BTreeMap<String, String>) -> Self {
        Self::Remote { url, headers, protocol: Protocol::StreamableHttp, access: RemoteAccess::default() }
    }
}

impl Transport {
    /// Whose own connection this is, if it is not the hub's.
    pub fn person(&self) -> Option<&str> {
        match self {
            Self::Remote { access, .. } => Some(&access.account.as_ref()?.person),
            Self::Stdio { .. } => None,
        }
    }
}
