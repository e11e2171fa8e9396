//! `/chat`. The page keeps the conversation, and gets each answer as lines of JSON.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures::StreamExt;

use super::page::Page;
use super::tools;
use super::visitor::{Posted, Visitor};
use crate::domain::{AgentOptions, Caller, Event};
use crate::hub::ChatRequest;
use crate::server::stream::{self, Piece};
use crate::value::{digest, json};

pub async fn show(visitor: Visitor) -> Page {
    visitor.page(
        "chat",
        json!({ "agents": visitor.hub.chat_targets(&visitor.caller), "conversation": crate::clock::random_hex(8) }),
    )
}

pub async fn send(Posted(visitor, form): Posted) -> Page {
    let caller = Caller { session: Some(digest([&visitor.cookie, form.get("conversation")])), ..visitor.caller };
    let agent_options = AgentOptions {
        history: serde_json::from_str(form.get("history")).unwrap_or_default(),
        ..AgentOptions::default()
    };
    let talk = ChatRequest {
        to: form.optional("to"),
        prompt: form.get("prompt").to_owned(),
        agent_options,
        ..ChatRequest::default()
    };
    let pieces = stream::talk(&visitor.hub, caller, talk, |event| match event {
        Event::Text { text } => Some(json!({ "text": text })),
        Event::ToolStarted { id, name, args, .. } => Some(json!({ "call": id, "name": name, "args": args })),
        Event::ToolEnded { id, result, .. } => Some(json!({ "call": id, "result": tools::shown(result) })),
        _ => None,
    });
    let lines = pieces.map(|piece| match piece {
        Piece::Event(shown) => shown,
        Piece::End(Ok(answer)) => json!({ "answer": answer.text }),
        Piece::End(Err(error)) => json!({ "error": error.to_string() }),
    });
    Ok((
        [(CONTENT_TYPE, "application/x-ndjson")],
        Body::from_stream(lines.map(|line| Ok::<_, Infallible>(format!("{line}\n")))),
    )
        .into_response())
}
