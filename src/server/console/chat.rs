//! `/chat`. The page keeps the conversation, and gets each answer as lines of JSON.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures::StreamExt;

use super::page::PageResult;
use super::tools;
use super::user::{ConsoleUser, PostedForm};
use crate::domain::{AgentOptions, Caller, Event};
use crate::hub::ChatRequest;
use crate::server::chat_stream::{self, ChatStreamItem};
use crate::value::{digest, json};

pub async fn show(user: ConsoleUser) -> PageResult {
    let agents = user.hub.chat_targets(&user.caller);
    user.render("chat", json!({ "agents": agents, "conversation": crate::clock::random_hex(8) }))
}

pub async fn send(PostedForm(user, form): PostedForm) -> PageResult {
    let caller = Caller { session: Some(digest([&user.session_id, form.get("conversation")])), ..user.caller };
    let agent_options = AgentOptions {
        history: serde_json::from_str(form.get("history")).unwrap_or_default(),
        ..AgentOptions::default()
    };
    let request = ChatRequest {
        to: form.optional("to"),
        prompt: form.get("prompt").to_owned(),
        agent_options,
        ..ChatRequest::default()
    };
    let items = chat_stream::start(&user.hub, caller, request, |event| match event {
        Event::Text { text } => Some(json!({ "text": text })),
        Event::ToolStarted { id, name, args, .. } => Some(json!({ "call": id, "name": name, "args": args })),
        Event::ToolEnded { id, result, .. } => Some(json!({ "call": id, "result": tools::result_view(result) })),
        _ => None,
    });
    let lines = items.map(|item| match item {
        ChatStreamItem::Event(line) => line,
        ChatStreamItem::End(Ok(answer)) => json!({ "answer": answer.text }),
        ChatStreamItem::End(Err(error)) => json!({ "error": error.to_string() }),
    });
    let body = Body::from_stream(lines.map(|line| Ok::<_, Infallible>(format!("{line}\n"))));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}
