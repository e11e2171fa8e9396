//! `/chat`: a person's stored conversations. The page gets each new answer as lines of JSON.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::Query;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures::StreamExt;

use super::page::PageResult;
use super::tools;
use super::user::{ConsoleUser, FormFields, PostedForm};
use crate::clock;
use crate::domain::{AgentOptions, Caller, ConversationId, Event, Message, Role};
use crate::hub::ChatRequest;
use crate::server::chat_stream::{self, ChatStreamItem};
use crate::value::{Value, digest, json};

const LISTED_CONVERSATIONS: u32 = 30;

pub async fn show(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let store = user.hub.store();
    let name = query.optional("conversation").unwrap_or_else(|| clock::random_hex(8));
    let id = ConversationId::new(&user.caller, &name)?;
    let stored = user.hub.open_conversation(&user.caller, &id)?;
    let mut conversations = store.conversations_of(&id.owner, LISTED_CONVERSATIONS)?;
    conversations.retain(|other| user.permissions().may_see_conversation(other.surface.as_ref()));
    // The waits are read first. A call that ends in between is then either still awaited, or in the messages.
    let has_held_calls = !store.conversation_waits(&id)?.is_empty();
    let messages = store.conversation_messages(&id)?;
    let is_unanswered = messages.last().is_some_and(|last| !last.is_answer() && last.role != Role::Notice);
    user.render(
        "chat",
        json!({
            "agents": user.hub.chat_targets(&user.caller),
            "answered_by": stored.and_then(|stored| stored.team.or(stored.agent)),
            "conversation": id.name,
            "messages": messages.iter().map(Message::to_json).collect::<Value>(),
            "is_waiting": has_held_calls || is_unanswered,
            "conversations": conversations,
        }),
    )
}

pub async fn delete(PostedForm(user, form): PostedForm) -> PageResult {
    let id = ConversationId::new(&user.caller, form.get("conversation"))?;
    user.hub.open_conversation(&user.caller, &id)?;
    let outcome = user.hub.store().delete_conversation(&user.caller, &id).await;
    user.redirect_with_notice("/chat", outcome.map(|_| "The conversation is deleted.".into()))
}

pub async fn send(PostedForm(user, form): PostedForm) -> PageResult {
    let caller = Caller { session: Some(digest([&user.session_id, form.get("conversation")])), ..user.caller };
    // A client that sends the history keeps the conversation itself.
    let history = form.optional("history").map(|history| serde_json::from_str(&history).unwrap_or_default());
    let request = ChatRequest {
        to: form.optional("to"),
        prompt: form.get("prompt").to_owned(),
        conversation: form.optional("conversation").filter(|_| history.is_none()),
        agent_options: AgentOptions { history: history.unwrap_or_default(), ..AgentOptions::default() },
        ..ChatRequest::default()
    };
    let items = chat_stream::start(&user.hub, caller, request, |event| match event {
        Event::Text { text } => Some(json!({ "text": text })),
        Event::ToolStarted { id, name, args, .. } => Some(json!({ "call": id, "name": name, "args": args })),
        Event::ToolEnded { id, result, .. } => Some(json!({ "call": id, "result": tools::result_view(result) })),
        Event::Warning { text } => Some(json!({ "warning": text })),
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
