//! Reads a response's server-sent events, each within the size limit for a message.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::stream::{BoxStream, StreamExt};
use sse_stream::{Sse, SseStream};

use crate::connector::message::MAX_MESSAGE_SIZE;
use crate::connector::message::too_large;

pub(super) const EVENT_STREAM: &str = "text/event-stream";

pub(super) type EventStream = BoxStream<'static, Result<Sse, sse_stream::Error>>;

pub(super) fn read_events(response: reqwest::Response) -> EventStream {
    let event_bytes = Arc::new(AtomicUsize::new(0));
    let chunks = response.bytes_stream().map({
        let event_bytes = event_bytes.clone();
        move |chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
            if event_bytes.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_MESSAGE_SIZE.0 {
                return Err(io::Error::other(too_large()));
            }
            Ok(chunk)
        }
    });
    SseStream::from_bytes_stream(chunks).inspect(move |_| event_bytes.store(0, Ordering::Relaxed)).boxed()
}

/// Returns the JSON-RPC message in an event. A server also sends events with no data, to give the stream an id.
pub(super) fn message_of(event: &Sse) -> Option<&[u8]> {
    let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
    event.data.as_deref().filter(|data| is_message && !data.trim().is_empty()).map(str::as_bytes)
}
