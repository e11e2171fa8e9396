//! Events that report on a running call to the person or client behind it.

use std::sync::Arc;
use std::time::Duration;

use super::{FinishReason, Output, TokenUsage};
use crate::error::Error;
use crate::value::Value;

/// Something that happened during a call. All text in it is masked.
pub enum Event<'a> {
    Progress {
        done: f64,
        total: Option<f64>,
        text: Option<&'a str>,
    },
    /// The outermost call has begun. `id` is that of its audit row.
    CallStarted {
        id: &'a str,
    },
    RunStarted {
        id: &'a str,
        is_new: bool,
    },
    StepStarted {
        name: &'a str,
        attempt: u32,
    },
    StepEnded {
        name: &'a str,
        duration: Duration,
        error: Option<&'a Error>,
    },
    /// The next piece of the answer of the agent that was asked. The agents that it delegates to emit no text.
    Text {
        text: &'a str,
    },
    /// A model calls a tool. The matching `ToolEnded` has the same `id`.
    ToolStarted {
        id: &'a str,
        agent: Option<&'a str>,
        name: &'a str,
        args: &'a Value,
    },
    ToolEnded {
        id: &'a str,
        name: &'a str,
        result: Result<&'a Output, &'a Error>,
    },
    /// The tokens that a model request used.
    TokensUsed(TokenUsage),
    /// The answer of the agent that was asked is cut short or withheld.
    AnswerStopped(FinishReason),
    /// Something that the hub did to keep a question going, such as changing the model. It is also logged.
    Warning {
        text: &'a str,
    },
    /// A line that the called tool itself wrote to the log.
    Log {
        text: &'a str,
    },
    /// The parameters of a `notifications/message` that a connector's server sent about the called tool.
    ServerLog {
        params: &'a Value,
    },
    /// A change that a dry run skipped.
    ChangeSkipped {
        change: &'a str,
    },
    /// An approval that a dry run did not ask for, and what the approver would see.
    ApprovalSkipped {
        name: &'a str,
        show: &'a Value,
    },
}

/// Receives a request's events as they happen.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;
