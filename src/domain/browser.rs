//! The hub's `browser`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::value::{self, ByteSize, HumanDuration, Value};

/// `docs/browser.md` says what each one means.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrowserSettings {
    pub cdp_url: Option<String>,
    pub mcp_url: Option<String>,
    pub executable: Option<PathBuf>,
    pub concurrent: NonZeroUsize,
    pub queued: usize,
    pub timeout: HumanDuration,
    pub memory: ByteSize,
    pub idle: HumanDuration,
}

impl Default for BrowserSettings {
    fn default() -> Self {
        Self {
            cdp_url: None,
            mcp_url: None,
            executable: None,
            concurrent: NonZeroUsize::MIN.saturating_add(1),
            queued: 5,
            timeout: HumanDuration(Duration::from_secs(60)),
            memory: ByteSize::megabytes(2048),
            idle: HumanDuration(Duration::from_secs(300)),
        }
    }
}

impl BrowserSettings {
    /// The entry of an agent's `tools` that gives the browser.
    pub const ENTRY: &str = "browser";
    /// A connector of this name is used in place of the hub's own Playwright MCP.
    pub const CONNECTOR: &str = "playwright";

    /// A field that a variable left empty is not set.
    pub fn parse(written: Value) -> Result<Option<Self>> {
        let settings: Self = match written {
            Value::Bool(on) => return Ok(on.then(Self::default)),
            Value::Object(fields) => value::decode(fields.into_iter().filter(|(_, field)| field != "").collect())?,
            _ => return Err(Error::invalid("expected true, or a table of settings")),
        };
        if settings.cdp_url.is_some() && settings.mcp_url.is_some() {
            return Err(Error::invalid("give `cdp_url` or `mcp_url`, not both"));
        }
        let is_url = |text: &String| {
            url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss"))
        };
        match settings.cdp_url.iter().chain(&settings.mcp_url).all(is_url) {
            true => Ok(Some(settings)),
            false => Err(Error::invalid("its URL does not begin with http://, https://, ws:// or wss://")),
        }
    }
}
