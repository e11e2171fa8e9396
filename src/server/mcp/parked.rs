//! Calls that wait for a stateless client to answer a question.
//!
//! Such a client gets the question as its result, and repeats the request with the answer. Meanwhile the call is
//! *parked*: it stays alive in memory, so nothing that it did before the question is done twice.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::ErrorData;
use tokio_util::sync::CancellationToken;

use super::message::{CallMethod, McpResult};
use super::outbox::{Outbox, PendingQuestion};
use crate::clock;
use crate::domain::Caller;
use crate::store::Store;
use crate::value::{Map, Value};

/// A call that has started. It passes from one request to the next when it is parked and resumed.
pub struct RunningCall {
    pub outbox: Arc<Outbox>,
    pub cancel: CancellationToken,
    pub result: BoxFuture<'static, McpResult<Value>>,
}

/// What a repeated request must have in common with the one that started the call.
#[derive(PartialEq)]
pub struct CallIdentity {
    pub caller: Arc<Caller>,
    pub method: CallMethod,
    pub name: String,
    pub arguments: Map,
}

pub struct ParkedCall {
    pub call: RunningCall,
    pub question: PendingQuestion,
    pub identity: CallIdentity,
}

/// The parked calls by their `requestState`.
#[derive(Default)]
pub struct ParkedCalls(Mutex<HashMap<String, ParkedCall>>);

impl ParkedCalls {
    /// Moves the call to a separate task, so that its deadline still ends it. A call that ends removes itself.
    pub fn park(self: &Arc<Self>, request_state: String, mut parked: ParkedCall) {
        // The lock is taken first, so that the task cannot remove the entry before it is inserted.
        let mut calls = self.0.lock();
        let registry = self.clone();
        let key = request_state.clone();
        let task = tokio::spawn(parked.call.result.inspect(move |_| drop(registry.0.lock().remove(&key))));
        let lost = |_| Err(ErrorData::internal_error("the call was lost", None));
        parked.call.result = task.map(move |joined| joined.unwrap_or_else(lost)).boxed();
        calls.insert(request_state, parked);
    }

    /// Removes the call and returns it. A request with another identity leaves it parked.
    pub fn take(&self, request_state: &str, identity: &CallIdentity) -> McpResult<ParkedCall> {
        let mut calls = self.0.lock();
        if calls.get(request_state).is_some_and(|parked| parked.identity == *identity)
            && let Some(parked) = calls.remove(request_state)
        {
            return Ok(parked);
        }
        Err(no_such_call())
    }
}

pub fn no_such_call() -> ErrorData {
    ErrorData::invalid_params("no call is waiting for that requestState: it may have timed out", None)
}

/// It is random, and on PostgreSQL it ends in the name of this replica.
pub fn new_request_state(store: &Store) -> String {
    let random = clock::random_hex(24);
    match store.is_shared().then(|| store.process_name()) {
        Some(Ok(replica)) => format!("{random}.{replica}"),
        _ => random,
    }
}

/// Returns the replica on which the call is parked, unless it is this one.
pub fn other_owner<'a>(store: &Store, request_state: &'a str) -> Option<&'a str> {
    let (_, owner) = request_state.split_once('.')?;
    (store.is_shared() && store.process_name() != Ok(owner)).then_some(owner)
}
