//! What `hub` declares.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use url::Url;

use super::{BrowserSettings, Surface};
use crate::error::{Error, Location, Result};
use crate::secrets::Mask;
use crate::value::{self, ByteSize, HumanDuration, List, Value};

#[derive(Clone, Debug)]
pub struct Settings {
    pub name: String,
    pub location: Option<Location>,
    pub description: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub files: Folders,
    /// How long a link from `connect_account` lasts. With none, agents do not have that tool.
    pub connect: Option<Duration>,
    pub browser: Option<BrowserSettings>,
    pub allow_private: PrivateAccess,
    pub restricted_surfaces: Vec<Surface>,
    pub limits: Limits,
    pub notify: Option<String>,
    pub sandbox: bool,
    pub code_mode: bool,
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
            connect: None,
            browser: None,
            allow_private: PrivateAccess::All(false),
            restricted_surfaces: Surface::BUILT_IN.into(),
            limits: Limits::default(),
            notify: None,
            sandbox: true,
            code_mode: false,
        }
    }
}

/// What the built-in file tools and `bash` may touch.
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

/// The loopback and private addresses that a model or a person may send the hub to.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "true, or a list of hosts such as \"wiki.internal\" or \"127.0.0.1:8080\"")]
pub enum PrivateAccess {
    All(bool),
    Hosts(List<String>),
}

impl PrivateAccess {
    pub fn allows(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let names = [
            host.to_owned(),
            format!("{host}:{}", url.port_or_known_default().unwrap_or_default()),
            url.origin().ascii_serialization(),
        ];
        match self {
            Self::All(all) => *all,
            Self::Hosts(List(hosts)) => {
                hosts.iter().any(|listed| names.contains(&listed.trim_end_matches('/').to_lowercase()))
            }
        }
    }
}

/// `docs/limits.md` says what each one bounds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub timeout: HumanDuration,
    pub memory: ByteSize,
    pub request: ByteSize,
    pub result: ByteSize,
    pub nested: usize,
    pub calls: usize,
    pub rate: u32,
    pub ask: HumanDuration,
    pub delegation: usize,
    pub model_result: ByteSize,
    pub audit_args: ByteSize,
    pub audit_retention: Option<HumanDuration>,
}

impl Limits {
    pub fn check_result(&self, result: &Value) -> Result<()> {
        if value::size(result).is_some_and(|size| size <= self.result.0) {
            Ok(())
        } else {
            Err(self.too_large("the result"))
        }
    }

    /// Secrets are masked before a cut, which could leave half of one.
    pub fn truncate_error(&self, error: Error, mask: &Mask) -> Error {
        let most = self.result.0;
        if error.message().len() + error.hints().iter().map(String::len).sum::<usize>() <= most {
            return error;
        }
        let each = most / (1 + error.hints().len());
        mask.error(error).map_text(|text| value::truncate(text, each).into_owned())
    }

    pub fn too_large(&self, what: &str) -> Error {
        Error::failed(format!("{what} is over {}", self.result)).hint("the hub's `limits.result` sets this")
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: HumanDuration(Duration::from_secs(30)),
            memory: ByteSize::megabytes(128),
            request: ByteSize::megabytes(8),
            result: ByteSize::megabytes(16),
            nested: 16,
            calls: 2000,
            rate: 200_000,
            ask: HumanDuration(Duration::from_secs(600)),
            delegation: 4,
            model_result: ByteSize(64 << 10),
            audit_args: ByteSize(4096),
            audit_retention: None,
        }
    }
}
