//! What one replica's MCP endpoint sends to another's, since a running call stays on the replica that began it.

use serde::{Deserialize, Serialize};

use super::message::McpResult;
use crate::domain::Caller;
use crate::value::Value;

#[derive(Serialize, Deserialize)]
pub enum ReplicaMessage {
    /// The stored session has changed or ended.
    SessionChanged {
        token_id: String,
        session_id: String,
    },
    /// A client's answer to a question, or its cancellation of a call.
    FromClient {
        session_id: String,
        body: String,
    },
    /// A message for an HTTP+SSE session whose stream the recipient holds.
    ForSseSession {
        token_id: String,
        session_id: String,
        body: String,
    },
    /// A request that resumes a call which is parked on the recipient.
    Resume {
        id: String,
        reply_to: String,
        caller: Caller,
        token_id: Option<String>,
        body: String,
    },
    ResumeResult {
        id: String,
        result: McpResult<Value>,
    },
    /// The client has gone.
    CancelResume {
        id: String,
    },
}
