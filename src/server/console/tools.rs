//! `/tools`: what the user can call, why one definition wins, and a form to try it.

use axum::extract::{Path, Query};

use super::page::{ErrorPage, PageResult};
use super::user::{ConsoleUser, FormFields, PostedForm};
use crate::domain::{Caller, DefinitionKind, ListedTool, Output, Scope};
use crate::error::{Error, Result};
use crate::hub::HubRequest;
use crate::schema::{describe, parse_user_input};
use crate::value::{self, Map, Value, json};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// An admin may act as an agent. That gives them no permission that they lack.
fn caller_for(user: &ConsoleUser, fields: &FormFields) -> Caller {
    let agent = fields.optional("agent").filter(|_| user.permissions().is_admin());
    Caller { agent, ..user.caller.clone() }
}

async fn callable_tools(user: &ConsoleUser, caller: &Caller) -> Vec<ListedTool> {
    let snapshot = user.hub.snapshot_for(caller);
    snapshot.await_connectors(caller).await;
    snapshot.list(caller)
}

async fn find_tool(user: &ConsoleUser, caller: &Caller, name: &str) -> Option<ListedTool> {
    callable_tools(user, caller).await.into_iter().find(|tool| tool.name == name)
}

pub async fn list(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let caller = caller_for(&user, &query);
    let search = query.get("q").to_lowercase();
    let mut tools = callable_tools(&user, &caller).await;
    tools.retain(|tool| {
        let text = format!("{} {}", tool.name, tool.description).to_lowercase();
        search.split_whitespace().all(|word| text.contains(word))
    });
    tools.sort_by_key(|tool| tool.scope == Scope::BuiltIn);
    let mut values = json!({
        "tools": tools.iter().map(ListedTool::to_json).collect::<Value>(),
        "q": query.get("q"),
        "agent": caller.agent,
    });
    if user.permissions().is_admin() {
        values["agents"] = user.hub.snapshot().catalog().agents.keys().cloned().collect();
    }
    user.render("tools", values)
}

pub async fn show(user: ConsoleUser, Path(name): Path<String>, Query(query): Query<FormFields>) -> PageResult {
    let caller = caller_for(&user, &query);
    let Some(tool) = find_tool(&user, &caller, &name).await else {
        return Err(ErrorPage::not_found(Error::denied(format!("there is no tool \"{name:.100}\""))));
    };
    render_tool(&user, &caller, &tool, None, None)
}

pub async fn call(Path(name): Path<String>, PostedForm(user, form): PostedForm) -> PageResult {
    let caller = caller_for(&user, &form);
    // A tool that is not listed still goes to the gate, which refuses the call and records it.
    let tool = find_tool(&user, &caller, &name).await;
    let args = tool.as_ref().map(|tool| arguments_from(&form, tool)).unwrap_or_default();
    let request = HubRequest::new(caller.clone(), &name, args.into());
    let result = if DefinitionKind::of(&name) == DefinitionKind::Flow {
        match user.hub.run_flow(request).await {
            Ok(run) => {
                return user.redirect_with_notice(&format!("/runs/{}", run.id), Ok("The run has started.".into()));
            }
            Err(error) => Err(error),
        }
    } else {
        user.hub.request(request).await
    };
    match (tool, result) {
        (None, Err(refusal)) => Err(ErrorPage::not_found(refusal)),
        (None, Ok(_)) => user.redirect_with_notice("/tools", Ok("It is done.".into())),
        (Some(tool), result) => render_tool(&user, &caller, &tool, Some(&form), Some(result)),
    }
}

/// A field that was left empty is not passed.
fn arguments_from(form: &FormFields, tool: &ListedTool) -> Map {
    let mut args = Map::new();
    for (name, schema) in tool.params.properties() {
        let text = form.raw(&format!("arg.{name}")).replace("\r\n", "\n");
        if !text.is_empty() {
            args.insert(name.clone(), parse_user_input(schema, &text));
        }
    }
    args
}

fn render_tool(
    user: &ConsoleUser,
    caller: &Caller,
    tool: &ListedTool,
    form: Option<&FormFields>,
    result: Option<Result<Output>>,
) -> PageResult {
    let mut chain = user.hub.snapshot_for(caller).gate().catalog.explain(&tool.name, caller);
    if !user.permissions().is_admin() {
        chain.retain(|definition| definition["status"] != "out of scope");
    }
    let fields: Value = tool.params.properties().map(|(name, schema)| field_view(tool, name, schema, form)).collect();
    let values = json!({
        "tool": tool.to_json(),
        "agent": caller.agent,
        "chain": chain,
        "fields": fields,
        "result": result.map(|result| result_view(result.as_ref())),
    });
    user.render("tool", values)
}

/// One parameter as an input of the form. It keeps what was posted, unless that is secret.
fn field_view(tool: &ListedTool, name: &str, schema: &Value, form: Option<&FormFields>) -> Value {
    let is_secret = schema.to_string().contains("\"writeOnly\"");
    let choices: Option<Vec<String>> = match schema["enum"].as_array() {
        Some(choices) => Some(choices.iter().map(|choice| value::text(choice).into_owned()).collect()),
        None if schema["type"] == "boolean" => Some(vec!["true".into(), "false".into()]),
        None => None,
    };
    let posted = match form {
        Some(form) if !is_secret => form.raw(&format!("arg.{name}")),
        _ => "",
    };
    json!({
        "name": name,
        "about": schema["description"],
        "takes": describe(schema),
        "required": tool.params.requires(name),
        "default": schema.get("default").map(value::text),
        "choices": choices,
        "is_secret": is_secret,
        "is_number": schema["type"] == "integer" || schema["type"] == "number",
        "value": posted,
    })
}

/// A call's result as the pages show it.
pub fn result_view(result: Result<&Output, &Error>) -> Value {
    match result {
        Ok(output) => json!({
            "outcome": "ok",
            "value": if output.content.is_some() { output.text().into() } else { output.value.clone() },
            "cards": output.cards().map(card_document).collect::<Value>(),
            "images": output.content.iter().flatten().filter_map(image_data_url).collect::<Value>(),
        }),
        Err(error) => {
            json!({ "outcome": error.kind().as_str(), "value": error.to_string(), "cards": [], "images": [] })
        }
    }
}

/// Any tool can mark its result as a card, so the HTML is sanitized here too.
fn card_document(html: &str) -> String {
    format!("<!doctype html><link rel=stylesheet href=/assets/console.css><body class=card>{}", ammonia::clean(html))
}

fn image_data_url(block: &Value) -> Option<String> {
    let mime_type = block["mimeType"].as_str()?;
    let is_image = block["type"] == "image" && IMAGE_TYPES.contains(&mime_type);
    is_image.then(|| format!("data:{mime_type};base64,{}", value::text(&block["data"])))
}
