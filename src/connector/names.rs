//! Gives a server's tools and prompts names that models accept.

use std::collections::HashMap;

use crate::domain::{Connector, Tool};
use crate::value;

/// The number of hex digits in the hash that makes a name unique.
const NAME_HASH_LENGTH: usize = 6;

/// Returns a valid name of at most 64 characters for each tool. A name that has to be truncated, or that would collide
/// with another, ends in a hash of the remote name, so that it stays the same from one start to the next.
pub(super) fn qualified_names(server_name: &str, remote_names: &[&str]) -> Vec<String> {
    let qualify = |remote_name: &str| {
        let sanitized = remote_name.replace(|c| !Tool::is_name_character(c), "_");
        format!("{}{server_name}__{sanitized}", Connector::PREFIX)
    };
    let mut counts = HashMap::<String, usize>::new();
    for remote_name in remote_names {
        *counts.entry(qualify(remote_name)).or_default() += 1;
    }
    let unique_name = |remote_name: &str| {
        let name = qualify(remote_name);
        // In a collision, the tool whose name was already valid keeps it.
        let is_unambiguous = name.ends_with(remote_name) || counts[&name] == 1;
        if name.len() <= Tool::MAX_NAME_LENGTH && is_unambiguous {
            return name;
        }
        let prefix_length = Tool::MAX_NAME_LENGTH - "_".len() - NAME_HASH_LENGTH;
        let hash = value::digest([remote_name]);
        format!("{name:.prefix_length$}_{hash:.NAME_HASH_LENGTH$}")
    };
    remote_names.iter().copied().map(unique_name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_valid_short_distinct_and_stable() {
        let long = "x".repeat(55);
        let longer = "x".repeat(56);
        let names = qualified_names("tickets", &["a.b", "a_b", "c.d", &long, &longer]);
        assert_eq!(names[1..3], ["mcp__tickets__a_b", "mcp__tickets__c_d"]);
        assert!(names[0].starts_with("mcp__tickets__a_b_"), "{names:?}");
        assert_eq!(names[3].len(), 64);
        assert_ne!(names[3], names[4]);
        assert_eq!(qualified_names("tickets", &[&long])[0], names[3]);
    }
}
