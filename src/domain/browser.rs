//! The `browser` settings of a hub.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::value::{self, ByteSize, HumanDuration, Value};

/// `docs/browser.md` describes each setting.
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
    /// The entry of an agent's `tools` that allows the browser's tools.
    pub const ALLOWLIST_ENTRY: &str = "browser";
    /// A connector of this name is used in place of the built-in Playwright MCP.
    pub const CONNECTOR: &str = "playwright";

    /// Returns `None` if the browser is turned off. An empty string, as a variable may expand to, counts as unset.
    pub fn parse(declared: Value) -> Result<Option<Self>> {
        let settings: Self = match declared {
            Value::Bool(is_enabled) => return Ok(is_enabled.then(Self::default)),
            Value::Object(fields) => value::decode(fields.into_iter().filter(|(_, field)| field != "").collect())?,
            _ => return Err(Error::invalid("expected true, or a table of settings")),
        };
        if settings.cdp_url.is_some() && settings.mcp_url.is_some() {
            return Err(Error::invalid("give `cdp_url` or `mcp_url`, not both"));
        }
        if let Some(url) = settings.cdp_url.as_ref().or(settings.mcp_url.as_ref())
            && !is_http_or_websocket_url(url)
        {
            return Err(Error::invalid("its URL does not begin with http://, https://, ws:// or wss://"));
        }
        Ok(Some(settings))
    }
}

fn is_http_or_websocket_url(text: &str) -> bool {
    url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss"))
}
