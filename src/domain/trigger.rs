//! What starts a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::{self, Millis};

/// A script sees this as `job.trigger`. It is stored with the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trigger {
    pub kind: TriggerKind,
    /// The schedule's slot, or else when the run was started, in RFC 3339.
    pub time: String,
    pub event: Option<String>,
    pub id: Option<String>,
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TriggerKind {
    Call,
    Schedule,
    Webhook,
}

impl Trigger {
    pub fn new(kind: TriggerKind, time: Millis) -> Self {
        Self { kind, time: clock::format(time), event: None, id: None, headers: BTreeMap::new() }
    }
}
