//! The hub's `auth` settings: which OpenID Connect provider signs people in, who is let in, and what their groups give.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use serde::Serialize;

use crate::clock::{self, Millis};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct AuthSettings {
    /// This and the next two are errors if their variables are not set.
    pub issuer: Result<String>,
    pub client_id: Result<String>,
    pub client_secret: Result<Option<String>>,
    pub allow: Vec<AllowRule>,
    /// The permissions that each group gives.
    pub groups: BTreeMap<String, Vec<String>>,
    pub groups_claim: String,
    /// Without it, the scopes are chosen by what the provider supports.
    pub scopes: Option<Vec<String>>,
    /// How long the hub relies on a sign-in.
    pub lifetime: Duration,
}

#[derive(Clone, Debug)]
pub enum AllowRule {
    Address(GlobMatcher),
    Group(String),
}

/// What the provider said of a person at their latest sign-in.
#[derive(Clone, Debug, Serialize)]
pub struct Identity {
    pub issuer: String,
    pub subject: String,
    /// It is verified, and in lower case.
    pub email: String,
    pub groups: Vec<String>,
    #[serde(serialize_with = "clock::serialize")]
    pub signed_in: Millis,
}

impl AuthSettings {
    pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(7 * 86_400);

    pub fn allows(&self, identity: &Identity) -> bool {
        self.allow.iter().any(|rule| match rule {
            AllowRule::Address(glob) => glob.is_match(&identity.email),
            AllowRule::Group(group) => identity.groups.contains(group),
        })
    }

    /// Whether the hub still relies on a sign-in. The settings may have changed since. A process that lacks the
    /// issuer's variable, as a shell often does, must come to the same answer as the others.
    pub fn is_current(&self, identity: &Identity) -> bool {
        let has_other_issuer = self.issuer.as_ref().is_ok_and(|issuer| *issuer != identity.issuer);
        !has_other_issuer && self.is_recent(identity.signed_in) && self.allows(identity)
    }

    pub fn is_recent(&self, time: Millis) -> bool {
        i128::from(clock::now() - time) < self.lifetime.as_millis() as i128
    }

    pub fn permissions_of(&self, identity: &Identity) -> BTreeSet<String> {
        if !self.is_current(identity) {
            return BTreeSet::new();
        }
        identity.groups.iter().filter_map(|group| self.groups.get(group)).flatten().cloned().collect()
    }

    pub fn uses_groups(&self) -> bool {
        !self.groups.is_empty() || self.allow.iter().any(|rule| matches!(rule, AllowRule::Group(_)))
    }
}

impl AllowRule {
    pub fn parse(entry: &str) -> Result<Self> {
        let entry = entry.trim();
        if let Some(group) = entry.strip_prefix("group:").map(str::trim).filter(|group| !group.is_empty()) {
            return Ok(Self::Group(group.to_owned()));
        }
        let is_one_word = !entry.contains([' ', ',', ';', ':']);
        let parts = entry.split_once('@').filter(|(user, domain)| !user.is_empty() && !domain.is_empty());
        let Some((_, domain)) = parts.filter(|_| is_one_word) else {
            return Err(Error::invalid(format!("\"{entry}\" is neither an address nor a group"))
                .hint("write \"ana@shop.example\", \"*@shop.example\" or \"group:NAME\", one in each entry"));
        };
        let named_part = domain.strip_prefix("*.").filter(|parent| parent.contains('.')).unwrap_or(domain);
        if domain != "*" && named_part.contains(['*', '?', '[', '{']) {
            return Err(Error::invalid(format!("\"{entry}\" would match other people's domains"))
                .hint("write \"*@shop.example\", or \"*@*.shop.example\" for its subdomains"));
        }
        let glob = GlobBuilder::new(&entry.to_ascii_lowercase()).build();
        glob.map(|glob| Self::Address(glob.compile_matcher())).map_err(|error| Error::invalid(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_rule_matches_the_whole_address() {
        let cases = [
            ("*@shop.example", "ana@shop.example", true),
            (" *@Shop.Example ", "ana@shop.example", true),
            ("*@shop.example", "ana@myshop.example", false),
            ("*@shop.example", "ana@shop.example.org", false),
            ("*@shop.example", "ana@eu.shop.example", false),
            ("*@*.shop.example", "ana@eu.shop.example", true),
            ("*@*.shop.example", "ana@myshop.example", false),
            ("ana@shop.example", "diana@shop.example", false),
            ("*@*", "ana@anywhere.example", true),
        ];
        for case @ (entry, address, expected) in cases {
            let Ok(AllowRule::Address(glob)) = AllowRule::parse(entry) else { panic!("{case:?}") };
            assert_eq!(glob.is_match(address), expected, "{case:?}");
        }
    }

    #[test]
    fn a_slip_that_would_widen_or_void_a_rule_is_refused() {
        let slips = "* shop.example @shop.example *shop.example *@ *@*shop.example *@shop.* *@shop.example* *@*.com \
                     group: groups:staff Group:a@b.example a@b.example,c@d.example";
        for entry in slips.split_whitespace() {
            assert!(AllowRule::parse(entry).is_err(), "{entry}");
        }
    }
}
