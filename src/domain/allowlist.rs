//! Allowlists of tool names and globs, as in an agent's `tools` and in `uses.tools`.

use globset::{Glob, GlobMatcher};

use super::{BrowserSettings, Origin, tool_name};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allowlist(Vec<AllowlistEntry>);

#[derive(Clone, Debug)]
pub struct AllowlistEntry {
    pub text: String,
    glob: Option<GlobMatcher>,
}

impl Allowlist {
    pub fn new(entries: impl IntoIterator<Item = String>) -> Result<Self> {
        entries.into_iter().map(AllowlistEntry::new).collect::<Result<_>>().map(Self)
    }

    pub fn entries(&self) -> &[AllowlistEntry] {
        &self.0
    }

    /// Matches by name or glob alone, ignoring the origin. A connector's `tools` and `relay` work this way.
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|entry| entry.matches(name))
    }

    pub fn allows(&self, name: &str, origin: &Origin) -> bool {
        self.0.iter().any(|entry| entry.allows(name, origin))
    }
}

impl FromIterator<Self> for Allowlist {
    fn from_iter<I: IntoIterator<Item = Self>>(lists: I) -> Self {
        Self(lists.into_iter().flat_map(|list| list.0).collect())
    }
}

impl PartialEq for AllowlistEntry {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl AllowlistEntry {
    fn new(text: String) -> Result<Self> {
        if !text.contains(['*', '?', '[', '{']) {
            return Ok(Self { text, glob: None });
        }
        let glob = Glob::new(&text).map_err(|error| Error::invalid(error.to_string()))?;
        Ok(Self { text, glob: Some(glob.compile_matcher()) })
    }

    pub fn matches(&self, name: &str) -> bool {
        match &self.glob {
            Some(glob) => glob.is_match(name),
            None => self.text == name,
        }
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// Powerful tools must be listed by name. A glob never allows `bash`, a connector's tool, the browser, a flow or
    /// an agent.
    pub fn allows(&self, name: &str, origin: &Origin) -> bool {
        let Some(glob) = &self.glob else {
            return self.text == name || self.names_group_of(origin);
        };
        match origin {
            Origin::Connector { .. } | Origin::Flow | Origin::Agent(_) | Origin::Browser | Origin::Database { .. } => {
                false
            }
            _ => name != "bash" && glob.is_match(name),
        }
    }

    /// Whether this entry names all the tools of `origin`, as `mcp__<server>` and `browser` do.
    fn names_group_of(&self, origin: &Origin) -> bool {
        match origin {
            Origin::Connector { server, .. } => self.text.strip_prefix(tool_name::CONNECTOR_PREFIX) == Some(server),
            Origin::Browser => self.text == BrowserSettings::ALLOWLIST_ENTRY,
            _ => false,
        }
    }
}
