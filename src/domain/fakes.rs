//! Fakes: the scripted replies that replace effects under `hubrun test`.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, ErrorKind, Result};
use crate::value::{self, Value, json};

/// The fakes themselves are in the test's script. Each effect is sent there, and waits for its reply.
pub struct Fakes {
    requests: mpsc::UnboundedSender<FakeRequest>,
    /// No server runs, so a connector has only the tools that the test fakes.
    pub connector_tools: Mutex<BTreeSet<String>>,
    /// The effects that no fake matched, to show if the test fails.
    pub refused: Mutex<Vec<Error>>,
}

pub struct FakeRequest {
    /// The name of its function in `desk.fake`.
    pub kind: &'static str,
    pub request: Value,
    /// Receives `None` if no fake matches.
    pub reply: oneshot::Sender<Result<Option<Value>>>,
}

impl Fakes {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<FakeRequest>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self { requests: sender, connector_tools: Mutex::default(), refused: Mutex::default() }, receiver)
    }

    /// Returns the reply of the matching fake, or `None` if there is none.
    pub async fn reply(&self, kind: &'static str, request: Value) -> Result<Option<Value>> {
        let (sender, receiver) = oneshot::channel();
        _ = self.requests.send(FakeRequest { kind, request, reply: sender });
        receiver.await.unwrap_or_else(|_| Err(Error::failed("the test has ended")))
    }

    /// Returns the reply of the matching fake, or refuses the effect if there is none.
    pub async fn reply_or_refuse(&self, kind: &'static str, pattern: Option<&str>, request: Value) -> Result<Value> {
        self.reply(kind, request).await?.ok_or_else(|| self.refuse(kind, pattern))
    }

    /// A reply that is not a table, such as a plain string, is shorthand for a table with only `main_field`.
    pub fn decode_reply<T: DeserializeOwned>(reply: Value, main_field: &str) -> Result<T> {
        let reply = if reply.is_object() { reply } else { json!({ main_field: reply }) };
        value::decode(reply).map_err(|error| error.with_kind(ErrorKind::Failed).about("the fake's reply"))
    }

    /// Records and returns the error for an effect that has no fake. `pattern` is the first argument that a fake for
    /// it would need, if its kind takes one.
    pub fn refuse(&self, kind: &str, pattern: Option<&str>) -> Error {
        let refusal = match pattern {
            Some(pattern) => Error::denied(format!("`{pattern}` is not faked, so a test refuses it"))
                .hint(format!("add desk.fake.{kind}({}, reply)", json!(pattern))),
            None => Error::denied(format!("the {kind} is not faked, so a test refuses it"))
                .hint(format!("add desk.fake.{kind}(reply)")),
        };
        self.refused.lock().push(refusal.clone());
        refusal
    }
}
