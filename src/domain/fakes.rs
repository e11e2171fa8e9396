//! What stands in for the world while a hub's own tests run.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};
use crate::value::{Value, json};

/// The fakes themselves are in the test's script. Each effect is sent there, and waits for its reply.
pub struct Fakes {
    effects: mpsc::UnboundedSender<FakeRequest>,
    /// No server runs, so a connector has only the tools that the test fakes.
    pub connector_tools: Mutex<BTreeSet<String>>,
    /// The effects that no fake matched, to show if the test fails.
    pub refused: Mutex<Vec<Error>>,
}

pub struct FakeRequest {
    /// The name of its function in `desk.fake`.
    pub kind: &'static str,
    pub request: Value,
    /// Nothing, if no fake matches.
    pub reply: oneshot::Sender<Result<Option<Value>>>,
}

impl Fakes {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<FakeRequest>) {
        let (effects, received) = mpsc::unbounded_channel();
        (Self { effects, connector_tools: Mutex::default(), refused: Mutex::default() }, received)
    }

    pub async fn reply(&self, kind: &'static str, request: Value) -> Result<Option<Value>> {
        let (reply, replied) = oneshot::channel();
        _ = self.effects.send(FakeRequest { kind, request, reply });
        replied.await.unwrap_or_else(|_| Err(Error::failed("the test has ended")))
    }

    /// `pattern` is what a fake for this effect would be given, if its kind takes one.
    pub async fn must_reply(&self, kind: &'static str, pattern: Option<&str>, request: Value) -> Result<Value> {
        self.reply(kind, request).await?.ok_or_else(|| self.refuse(kind, pattern))
    }

    pub fn refuse(&self, kind: &str, pattern: Option<&str>) -> Error {
        let (what, first) = match pattern {
            Some(pattern) => (format!("`{pattern}`"), format!("{}, ", json!(pattern))),
            None => (format!("the {kind}"), String::new()),
        };
        let refusal = Error::denied(format!("{what} is not faked, so a test refuses it"))
            .hint(format!("add desk.fake.{kind}({first}reply)"));
        self.refused.lock().push(refusal.clone());
        refusal
    }
}
