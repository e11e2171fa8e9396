//! Watches for changes to the definitions that one caller can see. Other changes are never reported, since they would
//! hint at what is hidden from it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

use super::resources;
use crate::clock;
use crate::connector::{ResourceSubscription, ServerNotice};
use crate::domain::{Caller, DefinitionKind, ListedTool, Origin};
use crate::hub::Hub;
use crate::process::blocking;
use crate::store::{AuditCursor, AuditFilter, AuditRow};
use crate::value::Value;

const LIST_KINDS: [DefinitionKind; 3] = [DefinitionKind::Tool, DefinitionKind::Prompt, DefinitionKind::Resource];
const AUDIT_POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_ROWS_IN_FIRST_POLL: usize = 1000;

/// Each URI, with the subscription at its server if it is a connector's.
pub type SubscribedUris = Arc<Mutex<BTreeMap<String, Option<Arc<ResourceSubscription>>>>>;

pub enum Change {
    /// The caller's list of this kind of definition has changed.
    List(DefinitionKind),
    /// The subscribed resource at this URI has changed.
    Resource(String),
    /// The parameters of a connector's log message that belongs to no call.
    Log(Value),
}

pub struct ChangeWatcher {
    hub: Hub,
    caller: Arc<Caller>,
    hub_changes: watch::Receiver<()>,
    server_notices: broadcast::Receiver<ServerNotice>,
    /// The caller's last list of each of `LIST_KINDS`.
    lists: [Vec<ListedTool>; 3],
    resource_versions: Vec<ResourceVersion>,
    subscribed: SubscribedUris,
    /// Scripts announce changed resources in the audit log. These two fields say how far it has been read.
    audit_since: clock::Millis,
    audit_cursor: Option<AuditCursor>,
    audit_poll: tokio::time::Interval,
}

/// The version of the source that defines a resource.
#[derive(PartialEq)]
struct ResourceVersion {
    name: String,
    version: Arc<str>,
}

impl ChangeWatcher {
    pub fn new(hub: &Hub, caller: Arc<Caller>, subscribed: SubscribedUris) -> Self {
        let mut watcher = Self {
            hub: hub.clone(),
            caller,
            hub_changes: hub.changes(),
            server_notices: hub.server_notices(),
            lists: Default::default(),
            resource_versions: Vec::new(),
            subscribed,
            audit_since: clock::now(),
            audit_cursor: None,
            audit_poll: tokio::time::interval(AUDIT_POLL_INTERVAL),
        };
        watcher.audit_poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        watcher.refresh_lists();
        watcher
    }

    /// Waits for at least one change. This is cancel safe: dropping the future loses nothing.
    pub async fn next(&mut self) -> Vec<Change> {
        loop {
            let changes = tokio::select! {
                _ = self.hub_changes.changed() => blocking(|| self.refresh_lists()),
                Ok(notice) = self.server_notices.recv() => self.changes_for_notice(notice),
                _ = self.audit_poll.tick() => self.poll_audit_log(),
            };
            if !changes.is_empty() {
                return changes;
            }
        }
    }

    fn resources(&self) -> &[ListedTool] {
        let [_tools, _prompts, resources] = &self.lists;
        resources
    }

    /// Reads the lists again and returns what differs. A resource whose script was edited counts as changed.
    pub fn refresh_lists(&mut self) -> Vec<Change> {
        let snapshot = self.hub.snapshot_for(&self.caller);
        let new_lists = LIST_KINDS.map(|kind| snapshot.list_kind(kind, &self.caller));
        let old_lists = std::mem::replace(&mut self.lists, new_lists);

        // A reload may have replaced a connector, or the caller may have lost it.
        for (uri, at_server) in self.subscribed.lock().iter_mut() {
            let resource = resources::find(self.resources(), uri).ok();
            *at_server = resource.and_then(|(listed, _)| snapshot.subscribe(listed, &self.caller, uri));
        }

        let version_of = |resource: &ListedTool| {
            let chain = snapshot.catalog().resolve(&resource.name, &self.caller)?;
            Some(ResourceVersion { name: resource.name.clone(), version: chain.top().tool().source.version.clone() })
        };
        let new_versions = self.resources().iter().filter_map(version_of).collect();
        let old_versions = std::mem::replace(&mut self.resource_versions, new_versions);
        let was_edited = |resource: &ListedTool| {
            self.resource_versions.iter().any(|new| new.name == resource.name && !old_versions.contains(new))
        };

        let mut changes = Vec::new();
        for (index, kind) in LIST_KINDS.into_iter().enumerate() {
            if old_lists[index] != self.lists[index] {
                changes.push(Change::List(kind));
            }
        }
        changes.extend(self.changed_subscriptions(|_, resource| was_edited(resource)));
        changes
    }

    fn changes_for_notice(&self, notice: ServerNotice) -> Vec<Change> {
        match notice {
            ServerNotice::Log { principal, params } if principal == self.caller.principal => vec![Change::Log(params)],
            ServerNotice::Log { .. } => Vec::new(),
            ServerNotice::ResourceUpdated { server, uri } => {
                // A server may report a part of the resource that was subscribed to.
                let is_subscribed = self.subscribed.lock().iter().any(|(subscribed, at_server)| {
                    uri.starts_with(subscribed) && at_server.as_ref().is_some_and(|active| active.server == server)
                });
                if is_subscribed { vec![Change::Resource(uri)] } else { Vec::new() }
            }
        }
    }

    /// Returns the changes that scripts have announced since the last poll.
    fn poll_audit_log(&mut self) -> Vec<Change> {
        if self.subscribed.lock().is_empty() {
            self.audit_since = clock::now();
            self.audit_cursor = None;
            return Vec::new();
        }
        let store = self.hub.store();
        let filter = AuditFilter {
            tool: Some(format!("hubrun:{}", AuditRow::RESOURCE_CHANGED)),
            since: Some(self.audit_since),
            ..AuditFilter::default()
        };
        // The first poll only places the cursor, so its rows are found by time.
        let is_first_poll = self.audit_cursor.is_none();
        let new_rows = store.new_audit_rows(&filter, &mut self.audit_cursor);
        let rows = if is_first_poll { store.audit_rows(&filter, MAX_ROWS_IN_FIRST_POLL) } else { new_rows };
        let rows = rows.unwrap_or_default();
        let changed_uris: Vec<Value> = rows.iter().map(|row| row.to_json()["args"]["uri"].clone()).collect();
        self.changed_subscriptions(|uri, _| changed_uris.iter().any(|changed| changed == uri))
    }

    /// Returns a change for each subscribed URI that belongs to a visible resource and satisfies `has_changed`.
    fn changed_subscriptions(&self, has_changed: impl Fn(&str, &ListedTool) -> bool) -> Vec<Change> {
        let mut changes = Vec::new();
        for uri in self.subscribed.lock().keys() {
            if self.resources().iter().any(|resource| has_changed(uri, resource) && matches_uri(resource, uri)) {
                changes.push(Change::Resource(uri.clone()));
            }
        }
        changes
    }
}

fn matches_uri(resource: &ListedTool, uri: &str) -> bool {
    matches!(&resource.origin, Origin::Resource(template) if template.arguments(uri).is_some())
}
