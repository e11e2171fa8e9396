//! Where a `resource` is: a URI, or a template of them.

use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::error::{Error, Result};
use crate::value::Map;

#[derive(Debug)]
pub struct ResourceTemplate {
    pub uri: String,
    pub mime_type: Option<String>,
    pub variables: Vec<String>,
    matcher: Regex,
}

impl PartialEq for ResourceTemplate {
    fn eq(&self, other: &Self) -> bool {
        (&self.uri, &self.mime_type) == (&other.uri, &other.mime_type)
    }
}

impl ResourceTemplate {
    /// `{name}` stands for one part of a path, and `{+name}` for several.
    pub fn new(uri: String, mime_type: Option<String>) -> Result<Self> {
        let wrong =
            || Error::invalid(format!("{uri:?} is not a URI such as \"shop://stock\" or \"shop://stock/{{sku}}\""));
        let mut parts = uri.split('{');
        let mut pattern = regex::escape(parts.next().filter(|head| head.contains(':')).ok_or_else(wrong)?);
        let mut variables = Vec::new();
        for part in parts {
            let (variable, after) = part.split_once('}').ok_or_else(wrong)?;
            let name = variable.trim_start_matches('+');
            if name.is_empty() || !name.chars().all(super::Tool::is_name_character) {
                return Err(wrong());
            }
            pattern.extend([if name == variable { "([^/?#]+)" } else { "(.+)" }, &regex::escape(after)]);
            variables.push(name.to_owned());
        }
        Ok(Self { matcher: Regex::new(&format!("^{pattern}$")).map_err(|_| wrong())?, uri, mime_type, variables })
    }

    /// The variables' values, if `uri` is one of these.
    pub fn arguments(&self, uri: &str) -> Option<Map> {
        let found = self.matcher.captures(uri)?;
        let values =
            found.iter().skip(1).flatten().map(|part| percent_decode_str(part.as_str()).decode_utf8_lossy().into());
        Some(self.variables.iter().cloned().zip(values).collect())
    }
}
