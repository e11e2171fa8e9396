//! A definition's `uses`: the URLs, programs, folders, variables and other tools that it may touch.

use std::path::PathBuf;

use regex::Regex;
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
    /// The keys of the signals that it may send.
    pub signals: Vec<Regex>,
    /// The addresses that it may send mail to, in lower case.
    pub email: Vec<Regex>,
    /// The names of the databases that it may use.
    pub sql: Vec<String>,
    pub browser: Vec<Url>,
    /// The name of the browser profile that stores its logins.
    pub profile: Option<String>,
    /// Whether it may call exactly what its caller may.
    pub inherit: bool,
    /// Whether it may reach any public address.
    pub web: bool,
    /// Whether it may use the folders in the hub's `files` setting.
    pub hub_files: bool,
    pub shell: bool,
    pub memory: bool,
    pub exec: Vec<String>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Whether an external tool may use the network.
    pub network: bool,
}

impl Uses {
    /// Returns the error for an action whose `entry` is missing from `uses.<list>`. Its hint is the line to add, in
    /// the language of `file`.
    pub fn refusal(file: &str, list: &str, entry: &str, action: impl std::fmt::Display) -> Error {
        let line = if file.ends_with(".rhai") {
            format!("uses: #{{ {list}: [{entry:?}] }}")
        } else {
            format!("uses = {{ {list} = {{ {entry:?} }} }}")
        };
        Error::denied(format!("{action} is not in `uses.{list}`")).hint(format!("to allow it, add `{line}`"))
    }

    /// Fails unless the boolean `uses.<flag>` is set, with the same kind of hint as [`Self::refusal`].
    pub fn require(is_allowed: bool, file: &str, flag: &str, action: &str) -> Result<(), Error> {
        if is_allowed {
            return Ok(());
        }
        let line = if file.ends_with(".rhai") {
            format!("uses: #{{ {flag}: true }}")
        } else {
            format!("uses = {{ {flag} = true }}")
        };
        Err(Error::denied(format!("{action} needs `uses.{flag}`")).hint(format!("to allow it, add `{line}`")))
    }

    /// Returns the folders that may be written.
    pub fn writable<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = &'a PathBuf> {
        let hub_folders = if self.hub_files { settings.files.write.0.as_slice() } else { &[] };
        self.write.iter().chain(hub_folders)
    }

    /// Returns the folders that may be read, which include the writable ones.
    pub fn readable<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = &'a PathBuf> {
        let hub_folders = if self.hub_files { settings.files.read.0.as_slice() } else { &[] };
        self.read.iter().chain(hub_folders).chain(self.writable(settings))
    }

    pub fn allows_signal(&self, key: &str) -> bool {
        self.signals.iter().any(|pattern| pattern.is_match(key))
    }

    pub fn allows_email(&self, address: &str) -> bool {
        self.email.iter().any(|pattern| pattern.is_match(&address.to_lowercase()))
    }

    pub fn allows_url(&self, url: &Url) -> bool {
        self.http.iter().any(|prefix| has_url_prefix(url, prefix))
    }
}

/// Whether `url` has the origin of `prefix` and begins with its whole path segments.
fn has_url_prefix(url: &Url, prefix: &Url) -> bool {
    if prefix.origin() != url.origin() {
        return false;
    }
    let prefix_path = prefix.path().trim_end_matches('/');
    let Some(rest) = url.path().strip_prefix(prefix_path) else { return false };
    let is_at_segment_boundary = rest.is_empty() || rest.starts_with('/');
    is_at_segment_boundary && (prefix_path.is_empty() || !has_path_traversal(rest))
}

/// Some servers decode `..%2F`, or drop what follows `..;`, before they resolve a path.
pub fn has_path_traversal(path: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    decoded.split(['/', '\\', ';']).any(|segment| segment == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_prefix_matches_origin_and_whole_segments() {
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
