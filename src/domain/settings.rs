//! A hub's settings, as its `hub` declaration sets them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use url::Url;

use super::{AuthSettings, BrowserSettings, Limits, Model, Service, ServiceSettings, Surface};
use crate::error::Location;
use crate::value::{List, Value};

#[derive(Clone, Debug)]
pub struct Settings {
    pub name: String,
    pub location: Option<Location>,
    pub description: Option<String>,
    pub agent: Option<String>,
    pub model: Option<Model>,
    pub files: Folders,
    pub auth: Option<AuthSettings>,
    /// How long a link from `connect_account` is valid. If it is `None`, agents do not have that tool.
    pub connect: Option<Duration>,
    pub messaging: BTreeMap<Service, ServiceSettings>,
    pub browser: Option<BrowserSettings>,
    pub allow_private: PrivateAccess,
    pub restricted_surfaces: Vec<Surface>,
    pub limits: Limits,
    pub notify: Option<String>,
    pub sandbox: bool,
    pub code_mode: bool,
    /// The built-in tools to keep. If it is `None`, all are kept.
    pub built_ins: Option<Vec<String>>,
    pub python: PythonSettings,
    /// As in [`DefinitionSource`](super::DefinitionSource).
    pub declared: Option<Arc<Value>>,
}

impl Settings {
    pub const CONNECT_LINK_LIFETIME: Duration = Duration::from_secs(600);
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "hub".into(),
            location: None,
            description: None,
            agent: None,
            model: None,
            files: Folders::default(),
            auth: None,
            connect: None,
            messaging: BTreeMap::new(),
            browser: None,
            allow_private: PrivateAccess::All(false),
            restricted_surfaces: Surface::BUILT_IN.into(),
            limits: Limits::default(),
            notify: None,
            sandbox: true,
            code_mode: false,
            built_ins: None,
            python: PythonSettings::default(),
            declared: None,
        }
    }
}

/// The folders that the built-in file tools and `bash` may touch.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Folders {
    pub read: List<PathBuf>,
    pub write: List<PathBuf>,
}

impl Default for Folders {
    fn default() -> Self {
        let read = ["workspace", "knowledge", "skills", "raw_data"].map(PathBuf::from);
        Self { read: List(read.into()), write: List(vec!["workspace".into()]) }
    }
}

/// How Python tools run.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PythonSettings {
    pub interpreter: Option<String>,
    pub network: bool,
    /// The default is the hub's readable folders.
    pub read: Option<List<PathBuf>>,
    pub write: List<PathBuf>,
}

impl Default for PythonSettings {
    fn default() -> Self {
        Self { interpreter: None, network: true, read: None, write: Folders::default().write }
    }
}

/// The loopback and private addresses that a model or a person may send the hub to.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "true, or a list of hosts such as \"wiki.internal\" or \"127.0.0.1:8080\"")]
pub enum PrivateAccess {
    All(bool),
    Hosts(List<String>),
}

impl PrivateAccess {
    pub fn allows(&self, url: &Url) -> bool {
        let hosts = match self {
            Self::All(is_allowed) => return *is_allowed,
            Self::Hosts(List(hosts)) => hosts,
        };
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        let spellings = [host.to_owned(), format!("{host}:{port}"), url.origin().ascii_serialization()];
        hosts.iter().any(|listed| spellings.contains(&listed.trim_end_matches('/').to_lowercase()))
    }
}
