//! The `auth` field of `hub`.

use std::collections::BTreeMap;

use url::Url;

use super::builder::DefinitionsBuilder;
use super::fields::Fields;
use crate::domain::{AllowRule, AuthSettings};
use crate::error::{Error, Result};
use crate::net;
use crate::value::{self, HumanDuration, List, OneOrMany, Value};

impl DefinitionsBuilder<'_> {
    pub(super) fn read_auth(&mut self, hub: &mut Fields) -> Option<AuthSettings> {
        let mut fields = hub.nested("auth")?;
        fields.require("issuer", "give it the provider's address, such as \"https://accounts.google.com\"");
        fields.require("client_id", "register the hub with the provider to get one");
        fields.require("allow", "list who may sign in, such as { \"*@shop.example\" } or { \"group:staff\" }");
        let issuer = self.read_provider_setting(&mut fields, "issuer", check_issuer).map(Option::unwrap_or_default);
        let client_id = self.read_provider_setting(&mut fields, "client_id", Ok).map(Option::unwrap_or_default);
        let client_secret = self.read_provider_setting(&mut fields, "client_secret", Ok);
        fields.rewrite_strings(|text| self.expand_setting(text));
        let settings = AuthSettings {
            issuer,
            client_id,
            client_secret,
            allow: fields.parse("allow", parse_allow).unwrap_or_default(),
            groups: fields.parse("groups", parse_groups).unwrap_or_default(),
            groups_claim: fields.optional("groups_claim").unwrap_or_else(|| "groups".into()),
            scopes: fields.list("scopes"),
            lifetime: fields
                .optional::<HumanDuration>("lifetime")
                .map_or(AuthSettings::DEFAULT_LIFETIME, |time| time.0),
        };
        hub.finish_nested(fields);
        Some(settings)
    }

    /// A variable that is not set stops only signing in, so the hub can be checked and tested without it.
    fn read_provider_setting(
        &mut self,
        fields: &mut Fields,
        name: &'static str,
        check: impl FnOnce(String) -> Result<String>,
    ) -> Result<Option<String>> {
        let Some(template) = fields.optional::<String>(name) else { return Ok(None) };
        match self.environment.expand(&template, true, |_| {}) {
            Ok(text) => Ok(fields.ok_or_reject(name, check(text.trim().to_owned())).filter(|text| !text.is_empty())),
            Err(error) => {
                let error = fields.field_error(name, error);
                self.diagnostics.unusable.push(error.clone());
                Err(error)
            }
        }
    }
}

fn check_issuer(issuer: String) -> Result<String> {
    if !Url::parse(&issuer).is_ok_and(|url| net::is_secure(&url)) {
        return Err(Error::invalid("it must be an https address, or an http one on this machine"));
    }
    if issuer.contains("/.well-known/") {
        return Err(Error::invalid("it is the address of the provider's metadata").hint("end it before /.well-known"));
    }
    Ok(issuer)
}

fn parse_allow(List(entries): List<String>) -> Result<Vec<AllowRule>> {
    if entries.is_empty() {
        return Err(Error::invalid("it is empty, so nobody could sign in"));
    }
    entries.iter().map(|entry| AllowRule::parse(entry)).collect()
}

fn parse_groups(declared: Value) -> Result<BTreeMap<String, Vec<String>>> {
    let groups: BTreeMap<String, OneOrMany<String>> = value::decode(declared)?;
    let permissions = groups.values().flat_map(|permissions| &permissions.0);
    if let Some(wrong) = permissions.into_iter().find(|word| word.is_empty() || word.contains([' ', ','])) {
        return Err(Error::invalid(format!("\"{wrong}\" is not one word")).hint("list each permission on its own"));
    }
    Ok(groups.into_iter().map(|(group, permissions)| (group, permissions.0)).collect())
}
