//! Models behind an HTTP API. The hub runs the loop: it asks, runs the calls that the model makes, and asks again.
//!
//! - [`Endpoint`] is a model's server, and [`client::Client`] gets one reply from it.
//! - [`format::WireFormat`] is the request and response format of one API.

mod adapt;
mod anthropic;
mod chat_completions;
mod client;
mod embeddings;
mod endpoint;
mod format;
pub mod http;
mod responses;
mod stream;

pub use anthropic::update_usage;
use client::Client;
pub use endpoint::Endpoint;
use format::StopReason;

use super::failure::{Cause, Failure};
use super::session::AgentSession;
use crate::domain::{FinishReason, Message, Model, Role};
use crate::error::{Error, Result};

/// Returns the model's first reply that calls no tool.
pub async fn converse(session: &AgentSession<'_>, model: &Model) -> Result<Message, Failure> {
    let mut client = Client::new(session, model)?;
    loop {
        let (reply, stop_reason) = client.ask().await?;
        match stop_reason {
            StopReason::Finished if reply.calls.is_empty() => return Ok(reply),
            StopReason::Finished | StopReason::Paused => {}
            early => return handle_early_stop(session, reply, early),
        }
        session.count_turn()?;
        session.end_paragraph();
        session.toolbox.run_calls(reply).await?;
        // Delegates may have used what was left.
        session.usage.check_budget()?;
    }
}

/// No call of such a reply is run: its arguments may be incomplete, even if they are valid JSON. An answer that was
/// cut is returned with a marker, and anything else is a failure.
fn handle_early_stop(session: &AgentSession, reply: Message, stop_reason: StopReason) -> Result<Message, Failure> {
    let refused = |message: String| Err(Failure::new(Cause::Refused, Error::failed(message)));
    let marker = match (stop_reason, reply.calls.last()) {
        (StopReason::TokenLimit, None) => "… [cut: the model reached its limit]",
        (StopReason::TokenLimit, Some(call)) => {
            let message =
                format!("the model reached its token limit while calling \"{}\", which was not run", call.name);
            return Err(Error::failed(message).hint("to allow longer replies, raise the model's `max_tokens`").into());
        }
        (StopReason::ContextFull, None) if !reply.text.is_empty() => "… [cut: the model's context window is full]",
        (StopReason::ContextFull, _) => return Err(Failure::context_full(Error::failed("its reply was cut"))),
        (StopReason::Refused(reason), _) if reason.is_empty() => return refused("the model refused to answer".into()),
        (StopReason::Refused(reason), _) => return refused(format!("the model refused to answer: {reason}")),
        (StopReason::Filtered, _) => return refused("the provider's content filter stopped the answer".into()),
        (StopReason::Other(reason), _) => {
            return Err(Error::failed(format!("the model's provider stopped the reply early: {reason}")).into());
        }
        (StopReason::Finished | StopReason::Paused, _) => return Ok(reply),
    };
    session.stream_text(marker);
    session.report_stop(FinishReason::Length);
    Ok(Message::new(Role::Assistant, reply.text + marker))
}
