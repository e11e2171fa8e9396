//! What a definition may touch.

use std::path::PathBuf;

use url::Url;

use super::{Allowlist, Settings};
use crate::error::Error;

#[derive(Clone, Debug, Default)]
pub struct Uses {
    pub http: Vec<Url>,
    pub env: Vec<String>,
    pub secrets: Vec<String>,
    pub tools: Allowlist,
    pub flows: Vec<String>,
    pub agents: Vec<String>,
    pub browser: Vec<Url>,
    /// The name under which its browser keeps a login.
    pub profile: Option<String>,
    /// It may call what its own caller could, and nothing else.
    pub inherit: bool,
    /// Any public address.
    pub web: bool,
    /// The folders of the hub's `files`.
    pub hub_files: bool,
    pub shell: bool,
    pub memory: bool,
    pub exec: Vec<String>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// For an external tool.
    pub network: bool,
}

impl Uses {
    /// The refusal for something that is not listed, with the line that would list it.
    pub fn refusal(file: &str, list: &str, entry: &str, doing: impl std::fmt::Display) -> Error {
        let line = if file.ends_with(".rhai") {
            format!("uses: #{{ {list}: [{entry:?}] }}")
        } else {
            format!("uses = {{ {list} = {{ {entry:?} }} }}")
        };
        Error::denied(format!("{doing} is not in `uses.{list}`")).hint(format!("to allow it, add `{line}`"))
    }

    /// The same for what is only on or off.
    pub fn require(allowed: bool, file: &str, switch: &str, doing: &str) -> Result<(), Error> {
        let line = if file.ends_with(".rhai") {
            format!("uses: #{{ {switch}: true }}")
        } else {
            format!("uses = {{ {switch} = true }}")
        };
        if allowed {
            Ok(())
        } else {
            Err(Error::denied(format!("{doing} needs `uses.{switch}`")).hint(format!("to allow it, add `{line}`")))
        }
    }

    pub fn writable<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = &'a PathBuf> {
        self.write.iter().chain(settings.files.write.0.iter().filter(|_| self.hub_files))
    }

    /// What may be written may be read too.
    pub fn readable<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = &'a PathBuf> {
        self.read.iter().chain(settings.files.read.0.iter().filter(|_| self.hub_files)).chain(self.writable(settings))
    }

    /// Whether `url` has a listed prefix's origin and begins with its whole path segments.
    pub fn allows_url(&self, url: &Url) -> bool {
        self.http.iter().any(|prefix| {
            let folder = prefix.path().trim_end_matches('/');
            let rest = url.path().strip_prefix(folder).filter(|rest| rest.is_empty() || rest.starts_with('/'));
            prefix.origin() == url.origin() && rest.is_some_and(|rest| folder.is_empty() || !climbs(rest))
        })
    }
}

/// Some servers decode `..%2F`, or drop what follows `..;`, before they resolve a path.
fn climbs(path: &str) -> bool {
    percent_encoding::percent_decode_str(path)
        .decode_utf8_lossy()
        .split(['/', '\\', ';'])
        .any(|segment| segment == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_matches_origin_and_whole_segments() {
        let uses = Uses { http: vec!["https://api.example/v1".parse().unwrap()], ..Uses::default() };
        let allows = |url: &str| uses.allows_url(&url.parse().unwrap());
        for url in ["https://api.example/v1", "https://API.example:443/v1/items?x=1", "https://api.example/v1/a%2Fb"] {
            assert!(allows(url), "{url}");
        }
        for url in [
            "https://api.example/v10",
            "http://api.example/v1",
            "https://api.example:8443/v1",
            "https://api.example.other.example/v1",
            "https://api.example@other.example/v1",
            "https://api.example/v1/../admin",
            "https://api.example/v1/%2e%2e/admin",
            "https://api.example/v1/..%2Fadmin",
            "https://api.example/v1/..;/admin",
        ] {
            assert!(!allows(url), "{url}");
        }
    }
}
