//! The parameters of an OAuth request, from a query or a form.

use url::form_urlencoded;

use super::errors::OAuthError;

pub struct Parameters(Vec<(String, String)>);

impl Parameters {
    /// A parameter without a value counts as absent.
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    pub fn optional<'a>(&'a self, name: &'a str) -> Result<Option<&'a str>, OAuthError> {
        let mut values = self.all(name);
        let first = values.next();
        if values.next().is_some() {
            return Err(OAuthError::invalid_request(format!("`{name}` is repeated")));
        }
        if first.is_some_and(|value| value.contains('\0')) {
            return Err(OAuthError::invalid_request(format!("`{name}` has a NUL character")));
        }
        Ok(first)
    }

    pub fn required<'a>(&'a self, name: &'a str) -> Result<&'a str, OAuthError> {
        self.optional(name)?.ok_or_else(|| OAuthError::invalid_request(format!("`{name}` is missing")))
    }
}
