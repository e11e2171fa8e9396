//! The gate: the one path of every call. Nothing else runs a tool's handler.
//!
//! [`Gate::call`] takes a call through these stages, in this order:
//!
//! 1. It checks the hub's limits.
//! 2. It resolves the name to a chain of definitions, and authorizes the caller.
//! 3. It validates the arguments.
//! 4. It spends the approvals that the call needs, or holds the call until they are approved (`approvals.rs`).
//! 5. It runs the handler under the call's deadline (`execution.rs`), and checks the result.
//! 6. It writes the audit row, however the call ended (`audit.rs`), and ends its span (`telemetry.rs`).
//!
//! - [`Gate`] does this for one version of the catalog.
//! - [`CallSource`] says where a call comes from: from outside the hub, or from another call.

mod approvals;
mod audit;
mod call;
mod execution;
mod secret_arguments;
mod source;
mod telemetry;

use std::sync::Arc;

pub use source::CallSource;

use crate::access::{Permissions, Policy};
use crate::catalog::Catalog;
use crate::domain::Caller;
use crate::store::Store;
use crate::telemetry::Metrics;

pub struct Gate {
    pub catalog: Arc<Catalog>,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
}

impl Gate {
    pub fn permissions<'a>(&'a self, caller: &'a Caller) -> Permissions<'a> {
        Permissions::new(caller, &self.catalog.settings.restricted_surfaces, &*self.store)
    }

    pub fn policy<'gate: 'caller, 'caller>(&'gate self, caller: &'caller Caller) -> Policy<'gate, 'caller> {
        Policy::new(&self.catalog, self.permissions(caller))
    }
}
