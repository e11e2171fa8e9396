//! Reads all that a server offers. A malformed entry costs only itself.

use std::collections::HashSet;
use std::sync::Arc;

use super::connection::RequestOptions;
use super::names::qualified_names;
use super::remote_tool::{RemoteTool, is_valid};
use super::server::UpstreamServer;
use super::session::ConnectorSession;
use crate::error::{Error, Result};
use crate::value::{Map, Value};

const MAX_PAGES: usize = 1000;

/// Which lists besides the tools a connector relays.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ListedKinds {
    pub prompts: bool,
    pub resources: bool,
}

#[derive(Default)]
pub(super) struct Listing {
    pub tools: Vec<RemoteTool>,
    pub prompts: Vec<RemoteTool>,
    /// The lists `resources` and `resourceTemplates`, if the server has resources.
    pub resources: Option<Arc<Map>>,
    pub instructions: Option<String>,
    /// Why entries or whole lists were left out.
    pub warnings: Vec<String>,
}

/// Fails only if the tools cannot be listed at all.
pub(super) async fn read(server: &UpstreamServer, session: &ConnectorSession, kinds: ListedKinds) -> Result<Listing> {
    let mut reader = ListReader { server, session, warnings: Vec::new() };
    let mut listing = Listing { instructions: session.info.instructions.clone(), ..Listing::default() };
    if session.offers("tools") {
        let entries = reader.read_pages("tools/list", "tools").await;
        let entries = entries.map_err(|error| error.about("it did not list its tools"))?;
        let mirrors_headers = session.info.is_stateless() && session.connection.transport().is_streamable_http();
        listing.tools =
            reader.parse_named("tool", entries, |entry, name| RemoteTool::from_tool(entry, name, mirrors_headers));
    }
    if kinds.prompts && session.offers("prompts") {
        let entries = reader.read_optional_list("prompts/list", "prompts").await;
        listing.prompts = reader.parse_named("prompt", entries, RemoteTool::from_prompt);
    }
    if kinds.resources && session.offers("resources") {
        listing.resources = Some(Arc::new(reader.read_resources().await));
    }
    Ok(Listing { warnings: reader.warnings, ..listing })
}

struct ListReader<'a> {
    server: &'a UpstreamServer,
    session: &'a ConnectorSession,
    warnings: Vec<String>,
}

impl ListReader<'_> {
    /// Returns the masked entries of every page. A later page that fails, or a cursor that repeats, ends the list.
    async fn read_pages(&mut self, method: &str, field: &str) -> Result<Vec<Value>> {
        let mut entries = Vec::new();
        let mut params = Map::new();
        let mut seen_cursors = HashSet::new();
        for _ in 0..MAX_PAGES {
            let mut page = match self.session.request(method, params.clone(), RequestOptions::default()).await {
                Ok(page) => page,
                Err(failure) if failure.is_method_not_found() => break,
                Err(failure) if entries.is_empty() || !self.session.connection.is_usable() => {
                    return Err(failure.to_error());
                }
                Err(failure) => {
                    self.warnings.push(format!("a page of `{method}` failed: {}", failure.to_error().message()));
                    break;
                }
            };
            match self.server.mask().value(page[field].take()) {
                Value::Array(page_entries) => entries.extend(page_entries),
                Value::Null => {}
                _ => return Err(Error::failed(format!("`{field}` is not a list"))),
            }
            let Some(cursor) = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) else { break };
            if !seen_cursors.insert(cursor.to_owned()) {
                self.warnings.push(format!("`{method}` repeats its cursor, so the list may be incomplete"));
                break;
            }
            params.insert("cursor".into(), cursor.into());
        }
        Ok(entries)
    }

    async fn read_optional_list(&mut self, method: &str, field: &str) -> Vec<Value> {
        self.read_pages(method, field).await.unwrap_or_else(|error| {
            self.warnings.push(format!("`{method}` failed: {}", error.message()));
            Vec::new()
        })
    }

    async fn read_resources(&mut self) -> Map {
        let mut lists = Map::new();
        for (method, field, key, is_well_formed) in [
            ("resources/list", "resources", "uri", is_valid::<rmcp::model::Resource> as fn(&Value) -> bool),
            ("resources/templates/list", "resourceTemplates", "uriTemplate", is_valid::<rmcp::model::ResourceTemplate>),
        ] {
            let entries = self.read_optional_list(method, field).await;
            let mut entries = self.distinct_by(key, field, entries);
            entries.retain(|entry| {
                if !is_well_formed(entry) {
                    self.warnings.push(format!("the resource {} is not offered: it is malformed", entry[key]));
                }
                is_well_formed(entry)
            });
            lists.insert(field.into(), entries.into());
        }
        lists
    }

    /// Keeps the first entry for each value of `key`, and drops those that have none.
    fn distinct_by(&mut self, key: &str, kind: &str, mut entries: Vec<Value>) -> Vec<Value> {
        let mut seen = HashSet::new();
        entries.retain(|entry| match entry[key].as_str() {
            Some(value) => seen.insert(value.to_owned()),
            None => {
                self.warnings.push(format!("an entry of `{kind}` is not offered: it has no `{key}`"));
                false
            }
        });
        entries
    }

    fn parse_named(
        &mut self,
        kind: &str,
        entries: Vec<Value>,
        parse: impl Fn(&Value, String) -> Result<RemoteTool>,
    ) -> Vec<RemoteTool> {
        let entries = self.distinct_by("name", &format!("{kind}s"), entries);
        let remote_names: Vec<_> = entries.iter().filter_map(|entry| entry["name"].as_str()).collect();
        let mut parsed = Vec::new();
        for (entry, name) in entries.iter().zip(qualified_names(&self.server.name, &remote_names)) {
            match parse(entry, name) {
                Ok(tool) => parsed.push(tool),
                Err(error) => self.warnings.push(format!("the {kind} {} is not offered: {error}", entry["name"])),
            }
        }
        parsed
    }
}
