//! `/chat`: a person's stored conversations. The page gets each new answer as lines of JSON.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::Query;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures::StreamExt;

use super::filters::display_value;
use super::form::{FormFields, PostedForm};
use super::page::PageResult;
use super::user::{ConsoleUser, may_see};
use super::{approvals, result};
use crate::clock;
use crate::domain::{AgentOptions, Caller, ConversationId, Event, Message, Role};
use crate::hub::ChatRequest;
use crate::server::chat_stream::{self, ChatStreamItem};
use crate::value::{Value, digest, json};

const LISTED_CONVERSATIONS: u32 = 30;
const MAX_LISTED_CONVERSATIONS: u32 = 1000;

pub async fn show(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let (store, permissions) = (user.hub.store(), user.permissions());
    let name = query.optional("conversation").unwrap_or_else(|| clock::random_hex(8));
    let id = ConversationId::new(&user.caller, &name)?;
    let stored = user.hub.open_conversation(&user.caller, &id)?;
    let limit = if query.optional("all").is_some() { MAX_LISTED_CONVERSATIONS } else { LISTED_CONVERSATIONS };
    let mut conversations = store.conversations_of(&id.owner, limit)?;
    let has_more = conversations.len() == LISTED_CONVERSATIONS as usize;
    conversations.retain(|other| permissions.may_see_conversation(other.surface.as_ref()));
    // The waits are read first. A call that ends in between is then either still awaited, or in the messages.
    let waits = store.conversation_waits(&id)?;
    let messages = store.conversation_messages(&id)?;
    let runs: Vec<_> =
        waits.iter().filter_map(|id| store.run(id).ok()).filter(|run| permissions.may_see_run(&run.caller)).collect();
    let approval_ids = waits.iter().map(String::as_str).chain(runs.iter().filter_map(|run| run.approval()));
    let requests =
        approval_ids.filter_map(|id| store.approval(id).ok()).filter(|approval| may_see(&permissions, approval));
    let values = json!({
        "agents": user.hub.chat_targets(&user.caller),
        "title": stored.as_ref().map(|stored| &stored.title),
        "answered_by": stored.as_ref().and_then(|stored| stored.team.as_ref().or(stored.agent.as_ref())),
        "conversation": id.name,
        "messages": messages.iter().map(message_view).collect::<Value>(),
        "is_unanswered": messages.last().is_some_and(|last| !last.is_answer() && last.role != Role::Notice),
        "approvals": requests.map(|approval| approvals::view(&user, &permissions, &approval)).collect::<Value>(),
        "runs": runs.iter().map(|run| json!({ "id": run.id, "flow": run.flow })).collect::<Value>(),
        "conversations": conversations,
        "has_more": has_more,
    });
    user.render("chat", values)
}

fn message_view(message: &Message) -> Value {
    let mut view = message.to_json();
    view["id"] = message.id.clone().into();
    view["images"] =
        message.images.iter().filter_map(|image| result::image_url(&image.mime_type, &image.base64)).collect();
    for (index, call) in message.calls.iter().enumerate() {
        let images = call.result.iter().flat_map(|result| &result.images);
        view["calls"][index]["images"] =
            images.filter_map(|image| result::image_url(&image.mime_type, &image.base64)).collect();
    }
    view
}

pub async fn rename(PostedForm(user, form): PostedForm) -> PageResult {
    let id = ConversationId::new(&user.caller, form.get("conversation"))?;
    user.hub.open_conversation(&user.caller, &id)?;
    let title = form.optional("title").map(|title| user.hub.mask_for(&user.caller).text(&title).into_owned());
    let outcome = user.hub.store().rename_conversation(&id, title.as_deref());
    user.redirect_with_notice(
        user.previous_page("/chat"),
        &form,
        outcome.map(|()| "The conversation is renamed.".into()),
    )
}

pub async fn delete(PostedForm(user, form): PostedForm) -> PageResult {
    let id = ConversationId::new(&user.caller, form.get("conversation"))?;
    user.hub.open_conversation(&user.caller, &id)?;
    let outcome = user.hub.store().delete_conversation(&user.caller, &id).await;
    user.redirect_with_notice("/chat", &form, outcome.map(|_| "The conversation is deleted.".into()))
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
        // A browser would round a large integer, so it gets text.
        Event::ToolStarted { id, name, args, .. } => {
            Some(json!({ "call": id, "name": name, "args": args, "args_text": display_value(args) }))
        }
        Event::ToolEnded { id, result, .. } => {
            let mut view = result::view(result);
            view["text"] = display_value(&view["value"]).into();
            Some(json!({ "call": id, "result": view }))
        }
        Event::Warning { text } => Some(json!({ "warning": text })),
        _ => None,
    });
    let lines = items.map(|item| match item {
        ChatStreamItem::Event(line) => line,
        ChatStreamItem::End(Ok(answer)) => json!({ "answer": answer.text }),
        ChatStreamItem::End(Err(error)) => json!({ "error": error.message() }),
    });
    let body = Body::from_stream(lines.map(|line| Ok::<_, Infallible>(format!("{line}\n"))));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}
