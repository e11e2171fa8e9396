//! The settings of a connector that `openapi` declares.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use url::Url;

use super::{Allowlist, ClientCredentials};

#[derive(Clone, PartialEq)]
pub struct ApiSettings {
    pub spec: SpecLocation,
    /// It replaces the spec's `servers`.
    pub url: Option<Url>,
    pub headers: BTreeMap<String, String>,
    pub query: BTreeMap<String, String>,
    pub auth: Option<ClientCredentials>,
    /// The connector's `tools` and `disabled_tools`. Only the operations that they leave are built.
    pub only: Option<Allowlist>,
    pub excluded: Allowlist,
}

#[derive(Clone, PartialEq)]
pub enum SpecLocation {
    /// It is relative to the hub's folder.
    File(PathBuf),
    Url(Url),
}

impl ApiSettings {
    pub fn spec_file(&self) -> Option<&Path> {
        match &self.spec {
            SpecLocation::File(path) => Some(path),
            SpecLocation::Url(_) => None,
        }
    }
}
