//! Tells of changes to what one caller has, and of no others: those would hint at what it cannot see.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::clock;
use crate::domain::{Caller, DefinitionKind, ListedTool, Origin};
use crate::hub::Hub;
use crate::process::blocking;
use crate::store::{AuditFilter, AuditRow};
use crate::value::Value;

const LISTS: [DefinitionKind; 3] = [DefinitionKind::Tool, DefinitionKind::Prompt, DefinitionKind::Resource];
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub enum Change {
    List(DefinitionKind),
    Resource(String),
}

pub struct ChangeWatcher {
    hub: Hub,
    caller: Arc<Caller>,
    stirred: watch::Receiver<()>,
    seen: [Vec<ListedTool>; 3],
    /// The version of each resource's definition.
    versions: Vec<(String, Arc<str>)>,
    subscribed: Arc<Mutex<BTreeSet<String>>>,
    /// How far the audit log, where scripts tell of changed resources, has been read.
    since: clock::Millis,
    cursor: Option<i64>,
}

impl ChangeWatcher {
    pub fn new(hub: &Hub, caller: Arc<Caller>, subscribed: Arc<Mutex<BTreeSet<String>>>) -> Self {
        let (seen, versions, cursor) = Default::default();
        let mut changes = Self {
            hub: hub.clone(),
            caller,
            stirred: hub.changes(),
            seen,
            versions,
            subscribed,
            since: clock::now(),
            cursor,
        };
        changes.compare();
        changes
    }

    /// It can be dropped while it waits, and loses nothing.
    pub async fn next(&mut self) -> Vec<Change> {
        loop {
            let found = match tokio::time::timeout(LOOK_EVERY, self.stirred.changed()).await {
                Ok(_) => blocking(|| self.compare()),
                Err(_) => self.announced(),
            };
            if !found.is_empty() {
                return found;
            }
        }
    }

    /// A resource whose script was edited has changed too.
    fn compare(&mut self) -> Vec<Change> {
        let snapshot = self.hub.snapshot_for(&self.caller);
        let before = std::mem::replace(&mut self.seen, LISTS.map(|kind| snapshot.list_kind(kind, &self.caller)));
        let version = |listed: &ListedTool| {
            Some((
                listed.name.clone(),
                snapshot.catalog().resolve(&listed.name, &self.caller)?.top().tool().source.version.clone(),
            ))
        };
        let old = std::mem::replace(&mut self.versions, self.seen[2].iter().filter_map(version).collect());
        let is_edited =
            |listed: &ListedTool| self.versions.iter().any(|now| now.0 == listed.name && !old.contains(now));
        let lists = LISTS.into_iter().zip(before.iter().zip(&self.seen)).filter(|(_, (before, now))| before != now);
        lists.map(|(kind, _)| Change::List(kind)).chain(self.subscribed_to(|_, listed| is_edited(listed))).collect()
    }

    fn announced(&mut self) -> Vec<Change> {
        if self.subscribed.lock().is_empty() {
            (self.since, self.cursor) = (clock::now(), None);
            return Vec::new();
        }
        let (store, tool) = (self.hub.store(), Some(format!("hubrun:{}", AuditRow::RESOURCE_CHANGED)));
        let (filter, is_first) =
            (AuditFilter { tool, since: Some(self.since), ..AuditFilter::default() }, self.cursor.is_none());
        let arrived = store.new_audit_rows(&filter, &mut self.cursor);
        let rows = if is_first { store.audit(&filter, 1000) } else { arrived }.unwrap_or_default();
        let uris: Vec<Value> = rows.iter().map(|row| row.to_json()["args"]["uri"].clone()).collect();
        self.subscribed_to(|uri, _| uris.iter().any(|changed| changed == uri))
    }

    fn subscribed_to(&self, has_changed: impl Fn(&str, &ListedTool) -> bool) -> Vec<Change> {
        let is_at = |listed: &ListedTool, uri: &str| matches!(&listed.origin, Origin::Resource(address) if address.arguments(uri).is_some());
        let changed = |uri: &&String| self.seen[2].iter().any(|listed| has_changed(uri, listed) && is_at(listed, uri));
        self.subscribed.lock().iter().filter(changed).cloned().map(Change::Resource).collect()
    }
}
