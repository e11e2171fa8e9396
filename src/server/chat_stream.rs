//! An agent's work as a stream. When its reader goes away, the work is cancelled.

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

/// `show` says what the reader gets for an event, if anything.
pub fn start(
    hub: &Hub,
    caller: Caller,
    mut talk: ChatRequest,
    show: fn(Event) -> Option<Value>,
) -> BoxStream<'static, ChatStreamItem> {
    let ((sender, mut pieces), hub, cancels) =
        (mpsc::unbounded_channel(), hub.clone(), talk.cancel.clone().drop_guard());
    // A run that the agent started may outlive it, and must not keep the stream open.
    let events = sender.downgrade();
    talk.observer = Some(Arc::new(move |event| {
        if let Some((shown, events)) = show(event).zip(events.upgrade()) {
            _ = events.send(ChatStreamItem::Event(shown));
        }
    }));
    tokio::spawn(async move { sender.send(ChatStreamItem::End(hub.chat(&caller, talk).await)).is_ok() });
    let next = move |waker: &mut std::task::Context| {
        let _kept_with_the_stream = &cancels;
        pieces.poll_recv(waker)
    };
    futures::stream::poll_fn(next).boxed()
}
