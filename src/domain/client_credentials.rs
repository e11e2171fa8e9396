//! The `auth` of a request or of an OpenAPI connector: OAuth's client credentials grant.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::value::OneOrMany;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `token_url`, `client_id` and `client_secret`")]
pub struct ClientCredentials {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: String,
    #[serde(default, alias = "scope")]
    pub scopes: OneOrMany<String>,
    /// More fields of the token request, such as `audience`.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
}
