//! A resource's URI, which may be a template with variables.

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::tool_name;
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
        self.uri == other.uri && self.mime_type == other.mime_type
    }
}

impl ResourceTemplate {
    /// Parses a URI template. `{name}` matches one path segment, and `{+name}` matches several.
    pub fn new(uri: String, mime_type: Option<String>) -> Result<Self> {
        let invalid_uri =
            || Error::invalid(format!("{uri:?} is not a URI such as \"shop://stock\" or \"shop://stock/{{sku}}\""));
        let mut parts = uri.split('{');
        let prefix = parts.next().unwrap_or_default();
        if !prefix.contains(':') {
            return Err(invalid_uri());
        }
        let mut pattern = regex::escape(prefix);
        let mut variables = Vec::new();
        for part in parts {
            let (variable, literal) = part.split_once('}').ok_or_else(invalid_uri)?;
            let name = variable.trim_start_matches('+');
            if name.is_empty() || !name.chars().all(tool_name::is_valid_char) {
                return Err(invalid_uri());
            }
            pattern.push_str(if variable.starts_with('+') { "(.+)" } else { "([^/?#]+)" });
            pattern.push_str(&regex::escape(literal));
            variables.push(name.to_owned());
        }
        let matcher = Regex::new(&format!("^{pattern}$")).map_err(|_| invalid_uri())?;
        Ok(Self { uri, mime_type, variables, matcher })
    }

    /// Returns the values of the variables, if `uri` matches this template.
    pub fn arguments(&self, uri: &str) -> Option<Map> {
        let captures = self.matcher.captures(uri)?;
        let groups = captures.iter().skip(1).flatten();
        let values = groups.map(|group| percent_decode_str(group.as_str()).decode_utf8_lossy().into());
        Some(self.variables.iter().cloned().zip(values).collect())
    }
}
