//! Everyone who has something by which they can act, with what they have.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{OAuthGrant, Store, Token};
use crate::error::Result;

#[derive(Default, Serialize)]
pub struct Person {
    /// Their address at the provider, if it is no longer their name.
    pub email: Option<String>,
    /// Those that were granted by hand.
    pub permissions: Vec<String>,
    pub groups: Vec<String>,
    pub group_permissions: BTreeSet<String>,
    pub tokens: Vec<Token>,
    pub clients: Vec<OAuthGrant>,
    pub is_signed_in: bool,
}

impl Store {
    pub fn people(&self) -> Result<BTreeMap<String, Person>> {
        let mut people = BTreeMap::<String, Person>::new();
        for (name, permissions) in self.grants()? {
            people.entry(name).or_default().permissions = permissions;
        }
        // A removed person has no time of sign-in.
        for (name, identity) in self.identities()?.into_iter().filter(|(_, identity)| identity.signed_in > 0) {
            let group_permissions = self.group_permissions(&name)?;
            let email = Some(identity.email).filter(|email| *email != name);
            let person = people.entry(name).or_default();
            person.email = email;
            person.groups = identity.groups;
            person.group_permissions = group_permissions;
        }
        for token in self.tokens()? {
            people.entry(token.name.clone()).or_default().tokens.push(token);
        }
        for grant in self.oauth_grants()? {
            people.entry(grant.person.clone()).or_default().clients.push(grant);
        }
        for name in self.signed_in_users()? {
            people.entry(name).or_default().is_signed_in = true;
        }
        Ok(people)
    }

    /// Returns a warning for each set of names that differ only in letter case.
    pub fn name_case_warnings(&self) -> Result<Vec<String>> {
        let mut spellings = BTreeMap::<String, Vec<String>>::new();
        for name in self.people()?.into_keys() {
            spellings.entry(name.to_lowercase()).or_default().push(name);
        }
        let warn = |names: Vec<String>| {
            format!("{} differ only in case, and are separate people who share nothing", names.join(" and "))
        };
        Ok(spellings.into_values().filter(|names| names.len() > 1).map(warn).collect())
    }
}
