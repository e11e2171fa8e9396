//! Lists resources, and finds the definition that serves a URI: one of the hub's own, or a connector.

use rmcp::ErrorData;

use super::message::McpResult;
use crate::domain::{DefinitionKind, ListedTool, Origin};
use crate::value::{Map, Value, json};

/// Lists the resources whose URI has no variables.
pub fn list(definitions: &[ListedTool]) -> Value {
    entries(definitions, "resources", "uri")
}

/// Lists the resources whose URI has variables.
pub fn list_templates(definitions: &[ListedTool]) -> Value {
    entries(definitions, "resourceTemplates", "uriTemplate")
}

fn entries(definitions: &[ListedTool], list: &str, uri_key: &str) -> Value {
    let mut entries = Vec::new();
    for listed in definitions {
        match &listed.origin {
            Origin::Resource(template) if template.variables.is_empty() == (uri_key == "uri") => entries.push(json!({
                "name": DefinitionKind::Resource.unqualify(&listed.name),
                uri_key: template.uri,
                "description": listed.description,
                "mimeType": template.mime_type,
            })),
            _ => entries.extend(relayed_entries(listed, list).cloned()),
        }
    }
    entries.into()
}

fn relayed_entries<'a>(listed: &'a ListedTool, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    listed.listing.as_ref().and_then(|listing| listing.get(list)?.as_array()).into_iter().flatten()
}

/// Returns the definition for `uri`, and its arguments. Among the hub's own, the one with the fewest variables wins.
pub fn find<'a>(definitions: &'a [ListedTool], uri: &str) -> McpResult<(&'a ListedTool, Map)> {
    let own_matches = definitions.iter().filter_map(|listed| match &listed.origin {
        Origin::Resource(template) => Some((listed, template.arguments(uri)?)),
        _ => None,
    });
    let relayed = || Some((find_connector(definitions, uri)?, Map::from_iter([("uri".to_owned(), uri.into())])));
    let not_found =
        || ErrorData::resource_not_found(format!("there is no resource {uri:.200}"), Some(json!({ "uri": uri })));
    own_matches.min_by_key(|(_, args)| args.len()).or_else(relayed).ok_or_else(not_found)
}

/// Chooses the connector that lists the URI, or else the one whose template has the longest matching start. A server
/// may also link to resources that it does not list, so if only one connector relays resources, it gets any URI.
fn find_connector<'a>(definitions: &'a [ListedTool], uri: &str) -> Option<&'a ListedTool> {
    let connectors: Vec<_> = definitions.iter().filter(|listed| listed.listing.is_some()).collect();
    if let [only] = connectors[..] {
        return Some(only);
    }
    let matched_length = |listed: &ListedTool| {
        if relayed_entries(listed, "resources").any(|entry| entry["uri"] == uri) {
            return Some(usize::MAX);
        }
        let templates = relayed_entries(listed, "resourceTemplates").filter_map(|entry| entry["uriTemplate"].as_str());
        let literal_starts = templates.filter_map(|template| template.split('{').next());
        literal_starts.filter(|start| uri.starts_with(start)).map(str::len).max()
    };
    let matches = connectors.into_iter().filter_map(|listed| Some((matched_length(listed)?, listed)));
    matches.max_by_key(|(length, _)| *length).map(|(_, listed)| listed)
}

/// Returns the definition that a completion's `ref` means by this URI or template.
pub fn find_for_completion<'a>(definitions: &'a [ListedTool], reference: &str) -> Option<&'a ListedTool> {
    let is_own =
        |listed: &&ListedTool| matches!(&listed.origin, Origin::Resource(template) if template.uri == reference);
    definitions.iter().find(is_own).or_else(|| find_connector(definitions, reference))
}
