//! Lists of tools, as agents and `uses.tools` write them.

use globset::{Glob, GlobMatcher};

use super::{BrowserSettings, Origin};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Allowlist(Vec<Entry>);

#[derive(Clone, Debug)]
pub struct Entry {
    pub text: String,
    glob: Option<GlobMatcher>,
}

impl Allowlist {
    pub fn new(entries: impl IntoIterator<Item = String>) -> Result<Self> {
        entries.into_iter().map(Entry::new).collect::<Result<_>>().map(Self)
    }

    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// By name or glob alone, as a connector's `tools` and `relay` choose.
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

impl Entry {
    fn new(text: String) -> Result<Self> {
        let glob = text.contains(['*', '?', '[', '{']).then(|| Glob::new(&text)).transpose();
        let glob = glob.map_err(|error| Error::invalid(error.to_string()))?.map(|glob| glob.compile_matcher());
        Ok(Self { text, glob })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.glob.as_ref().map_or(self.text == name, |glob| glob.is_match(name))
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// What reaches far must be named: a glob never gives `bash`, a connector's tool, the browser, a flow or an agent.
    pub fn allows(&self, name: &str, origin: &Origin) -> bool {
        match (&self.glob, origin) {
            (None, Origin::Connector { server, .. }) => {
                self.text == name || self.text.strip_prefix("mcp__") == Some(server)
            }
            (None, Origin::Browser) => self.text == name || self.text == BrowserSettings::ENTRY,
            (None, _) => self.text == name,
            (Some(_), Origin::Connector { .. } | Origin::Flow | Origin::Agent(_) | Origin::Browser) => false,
            (Some(glob), _) => name != "bash" && glob.is_match(name),
        }
    }
}
