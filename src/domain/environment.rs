//! Variables: the process's own, then `restricted/.env` for restricted definitions, then `.env`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::{Error, Result};

pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Default, PartialEq)]
pub struct Environment {
    pub open: Arc<Variables>,
    pub restricted: Arc<Variables>,
    /// What a test has set. It wins over all else.
    pub forced: Arc<Variables>,
}

impl Environment {
    pub fn get(&self, name: &str, restricted: bool) -> Option<String> {
        let own = self.forced.get(name).cloned().or_else(|| std::env::var(name).ok());
        own.or_else(|| self.restricted.get(name).filter(|_| restricted).or_else(|| self.open.get(name)).cloned())
    }

    /// One of the variables that set hubrun itself up. A blank one counts as unset.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.get(name, false).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// Every value that `name` has for any reader.
    pub fn values_of(&self, name: &str) -> impl Iterator<Item = String> {
        let in_files =
            [&self.forced, &self.restricted, &self.open].into_iter().filter_map(move |file| file.get(name).cloned());
        std::env::var(name).into_iter().chain(in_files)
    }

    /// Replaces `${NAME}` and `${NAME:-default}`, and tells `seen` each value that a variable gave.
    pub fn expand(&self, text: &str, restricted: bool, mut seen: impl FnMut(&str)) -> Result<String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, (reference, after))) =
            rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
        {
            // Cursor and VS Code write `${env:NAME}`.
            let reference = reference.strip_prefix("env:").filter(|name| !name.starts_with('-')).unwrap_or(reference);
            let (name, default) =
                reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
            let value = self.get(name, restricted).filter(|value| !value.is_empty()).inspect(|value| seen(value));
            let unset = || {
                Error::denied(format!("the variable {name} is not set"))
                    .hint(format!("set {name} in .env or in the environment"))
            };
            expanded.extend([before, value.as_deref().or(default).ok_or_else(unset)?]);
            rest = after;
        }
        Ok(expanded + rest)
    }
}
