//! A chat with an agent as a stream of events. Dropping the stream cancels the agent's work.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::sync::mpsc;

use crate::domain::{Caller, Event};
use crate::error::Result;
use crate::hub::{ChatRequest, ChatResponse, Hub};
use crate::value::Value;

pub enum ChatStreamItem {
    Event(Value),
    End(Result<ChatResponse>),
}

/// Starts the chat in a task. `encode_event` returns what the stream yields for an event, or `None` to skip it.
pub fn start(
    hub: &Hub,
    caller: Caller,
    mut request: ChatRequest,
    encode_event: fn(Event) -> Option<Value>,
) -> BoxStream<'static, ChatStreamItem> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let hub = hub.clone();
    let cancel_on_drop = request.cancel.clone().drop_guard();
    // A run that the agent started may outlive it, and must not keep the stream open.
    let weak_sender = sender.downgrade();
    request.observer = Some(Arc::new(move |event| {
        if let Some(encoded) = encode_event(event)
            && let Some(sender) = weak_sender.upgrade()
        {
            _ = sender.send(ChatStreamItem::Event(encoded));
        }
    }));
    tokio::spawn(async move {
        let result = hub.chat(&caller, request).await;
        _ = sender.send(ChatStreamItem::End(result));
    });
    let poll_next = move |context: &mut std::task::Context| {
        // Naming the guard moves it into the closure, so it is dropped with the stream.
        let _guard = &cancel_on_drop;
        receiver.poll_recv(context)
    };
    futures::stream::poll_fn(poll_next).boxed()
}
