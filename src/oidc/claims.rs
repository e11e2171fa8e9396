//! Reads a person's address and groups from a provider's claims.

use crate::domain::AuthSettings;
use crate::error::{Error, Result};
use crate::value::{self, Value};

const GOOGLE: &str = "https://accounts.google.com";
/// Microsoft Entra has no `email_verified`. Its `xms_edov` says that the tenant owns the address's domain.
const VERIFIED_CLAIMS: [&str; 2] = ["email_verified", "xms_edov"];
const MAX_ADDRESS_BYTES: usize = 200;

pub struct Claims {
    pub id_token: Value,
    /// Okta and others leave most claims out of the ID token, and give them here.
    pub user_info: Value,
}

impl Claims {
    /// Whether the ID token alone has all that is needed.
    pub fn is_complete(&self, settings: &AuthSettings) -> bool {
        email_and_verdict(&self.id_token).is_some()
            && (!settings.uses_groups() || find(&self.id_token, &settings.groups_claim).is_some())
    }

    pub fn verified_email(&self) -> Result<String> {
        let Some((email, is_verified)) =
            email_and_verdict(&self.id_token).or_else(|| email_and_verdict(&self.user_info))
        else {
            return Err(Error::denied("the provider gave no address that it says is verified")
                .hint("it must send `email` and `email_verified`; in Microsoft Entra, add `email` and `xms_edov`"));
        };
        // Unicode's lower case would turn the Kelvin sign into a `k`.
        let email = email.to_ascii_lowercase();
        if !is_plain_address(&email) {
            return Err(Error::denied(format!("{:?} cannot be a name", value::truncate(&email, MAX_ADDRESS_BYTES))));
        }
        if !is_verified {
            return Err(Error::denied(format!("the provider has not verified the address {email}")));
        }
        // Anyone can open a Google account with their work address, and keep it after they leave.
        let is_unmanaged = self.id_token["iss"] == GOOGLE && !self.id_token["hd"].is_string();
        if is_unmanaged && !email.ends_with("@gmail.com") {
            return Err(Error::denied(format!(
                "{email} is a personal Google account, and not one of Google Workspace"
            )));
        }
        Ok(email)
    }

    pub fn groups(&self, settings: &AuthSettings) -> Result<Vec<String>> {
        let groups = self.read_groups(&settings.groups_claim);
        // Groups that no setting uses yet are kept if they can be read, for the edit that will.
        if settings.uses_groups() { groups } else { Ok(groups.unwrap_or_default()) }
    }

    fn read_groups(&self, name: &str) -> Result<Vec<String>> {
        let Some(groups) = find(&self.id_token, name).or_else(|| find(&self.user_info, name)) else {
            if self.id_token["_claim_names"].get(name).is_some() {
                return Err(Error::denied("you are in more groups than the provider sends")
                    .hint("have it send only the groups that are assigned to this application"));
            }
            return Ok(Vec::new());
        };
        let names = value::items(groups).iter().chain(groups.is_string().then_some(groups));
        let names: Option<Vec<_>> = names.map(|group| group.as_str().map(String::from)).collect();
        names
            .filter(|_| groups.is_array() || groups.is_string())
            .ok_or_else(|| Error::denied(format!("the provider's claim `{name}` is not a list of names")))
    }
}

/// An address counts only together with the verdict from the same source.
fn email_and_verdict(claims: &Value) -> Option<(&str, bool)> {
    let verdict = VERIFIED_CLAIMS.iter().map(|name| &claims[name]).find(|verdict| !verdict.is_null())?;
    Some((claims["email"].as_str()?, matches!(&*value::text(verdict), "true" | "1")))
}

/// With one `@` and no colon, it is never the name of the owner or a flow.
fn is_plain_address(email: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || matches!(c, ':' | '"' | '\\');
    let has_two_parts =
        matches!(email.split('@').collect::<Vec<_>>()[..], [user, domain] if !user.is_empty() && !domain.is_empty());
    has_two_parts
        && email.len() <= MAX_ADDRESS_BYTES
        && !email.contains(is_odd)
        && value::escape_control_chars(email) == email
}

/// A claim's name may have dots of its own, or be a path such as `realm_access.roles`.
fn find<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let nested = || name.split('.').try_fold(claims, |parent, key| parent.get(key));
    claims.get(name).or_else(nested).filter(|value| !value.is_null())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::json;

    #[test]
    fn a_google_account_must_be_gmail_or_workspace() {
        let is_accepted = |(email, domain): (&str, Option<&str>)| {
            let id_token = json!({ "iss": GOOGLE, "email": email, "email_verified": true, "hd": domain });
            Claims { id_token, user_info: Value::Null }.verified_email().is_ok()
        };
        let accounts =
            [("ana@shop.example", Some("shop.example")), ("ana@gmail.com", None), ("ana@shop.example", None)];
        assert_eq!(accounts.map(is_accepted), [true, true, false]);
    }
}
