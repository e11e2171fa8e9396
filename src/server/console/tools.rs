//! `/tools`: what the user can call, why one definition wins, and a form to try it.

use axum::extract::{Path, Query};

use super::page::{ErrorPage, PageResult};
use super::user::{ConsoleUser, FormFields, PostedForm};
use crate::domain::{Caller, DefinitionKind, ListedTool, Output};
use crate::error::{Error, Result};
use crate::hub::Request;
use crate::schema::{describe, typed};
use crate::value::{Map, Value, json};

/// An admin may look through an agent's eyes. That gives no permission that they lack.
fn caller(user: &ConsoleUser, fields: &FormFields) -> Caller {
    Caller { agent: fields.optional("agent").filter(|_| user.permissions().is_admin()), ..user.caller.clone() }
}

async fn listed(user: &ConsoleUser, caller: &Caller) -> Vec<ListedTool> {
    let snapshot = user.hub.snapshot_for(caller);
    snapshot.await_connectors(caller).await;
    snapshot.list(caller)
}

pub async fn list(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let (caller, words) = (caller(&user, &query), query.get("q").to_lowercase());
    let mut tools = listed(&user, &caller).await;
    tools.retain(|tool| {
        words.split_whitespace().all(|word| format!("{} {}", tool.name, tool.description).to_lowercase().contains(word))
    });
    tools.sort_by_key(|tool| tool.scope == crate::domain::Scope::BuiltIn);
    let agents =
        user.permissions().is_admin().then(|| user.hub.snapshot().catalog().agents.keys().cloned().collect::<Vec<_>>());
    user.render("tools", json!({ "tools": tools.iter().map(ListedTool::to_json).collect::<Value>(), "q": query.get("q"), "agent": caller.agent, "agents": agents }))
}

async fn find(user: &ConsoleUser, caller: &Caller, name: &str) -> Option<ListedTool> {
    listed(user, caller).await.into_iter().find(|tool| tool.name == name)
}

pub async fn show(user: ConsoleUser, Path(name): Path<String>, Query(query): Query<FormFields>) -> PageResult {
    let caller = caller(&user, &query);
    let tool = find(&user, &caller, &name)
        .await
        .ok_or_else(|| ErrorPage::not_found(Error::denied(format!("there is no tool \"{name:.100}\""))))?;
    page(&user, &caller, &tool, None, None)
}

pub async fn call(Path(name): Path<String>, PostedForm(user, form): PostedForm) -> PageResult {
    let caller = caller(&user, &form);
    // One that is not listed goes to the gate all the same, to be refused and recorded.
    let tool = find(&user, &caller, &name).await;
    let given = |(field, schema): (&String, &Value)| {
        let text = form.raw(&format!("arg.{field}")).replace("\r\n", "\n");
        (!text.is_empty()).then(|| (field.clone(), typed(schema, &text)))
    };
    let args: Map = tool.iter().flat_map(|tool| tool.params.properties()).filter_map(given).collect();
    let request = Request::new(caller.clone(), &name, args.into());
    let result = match DefinitionKind::of(&name) == DefinitionKind::Flow {
        false => user.hub.request(request).await,
        true => match user.hub.run_flow(request).await {
            Ok(run) => {
                return user.redirect_with_notice(&format!("/runs/{}", run.id), Ok("The run has started.".into()));
            }
            Err(error) => Err(error),
        },
    };
    match (tool, result) {
        (None, Err(refusal)) => Err(ErrorPage::not_found(refusal)),
        (None, Ok(_)) => user.redirect_with_notice("/tools", Ok("It is done.".into())),
        (Some(tool), result) => page(&user, &caller, &tool, Some(&form), Some(result)),
    }
}

fn page(
    user: &ConsoleUser,
    caller: &Caller,
    tool: &ListedTool,
    form: Option<&FormFields>,
    result: Option<Result<Output>>,
) -> PageResult {
    let field = |(name, schema): (&String, &Value)| {
        let is_secret = schema.to_string().contains("\"writeOnly\"");
        let flags = (schema["type"] == "boolean").then(|| json!([true, false]));
        let choices = schema
            .get("enum")
            .or(flags.as_ref())
            .and_then(Value::as_array)
            .map(|all| all.iter().map(|one| crate::value::text(one).into_owned()).collect::<Vec<_>>());
        json!({
            "name": name,
            "about": schema["description"],
            "takes": describe(schema),
            "required": tool.params.requires(name),
            "default": schema.get("default").map(crate::value::text),
            "choices": choices,
            "is_secret": is_secret,
            "is_number": schema["type"] == "integer" || schema["type"] == "number",
            "value": form.filter(|_| !is_secret).map_or("", |form| form.raw(&format!("arg.{name}"))),
        })
    };
    let mut chain = user.hub.snapshot_for(caller).gate().catalog.explain(&tool.name, caller);
    if !user.permissions().is_admin() {
        chain.retain(|definition| definition["status"] != "out of scope");
    }
    user.render(
        "tool",
        json!({
            "tool": tool.to_json(),
            "agent": caller.agent,
            "chain": chain,
            "fields": tool.params.properties().map(field).collect::<Value>(),
            "result": result.map(|result| result_view(result.as_ref())),
        }),
    )
}

/// A result as the pages show it.
pub fn result_view(result: Result<&Output, &Error>) -> Value {
    let output = match result {
        Ok(output) => output,
        Err(error) => {
            return json!({ "outcome": error.kind().as_str(), "value": error.to_string(), "cards": [], "images": [] });
        }
    };
    let is_picture = |block: &&Value| {
        block["type"] == "image"
            && ["png", "jpeg", "gif", "webp"].iter().any(|kind| block["mimeType"] == format!("image/{kind}"))
    };
    let address = |block: &Value| {
        format!("data:{};base64,{}", crate::value::text(&block["mimeType"]), crate::value::text(&block["data"]))
    };
    // Any tool can call its result a card, so it is cleaned here too.
    let card = |html| {
        format!(
            "<!doctype html><link rel=stylesheet href=/assets/console.css><body class=card>{}",
            ammonia::clean(html)
        )
    };
    json!({
        "outcome": "ok",
        "value": if output.content.is_some() { output.text().into() } else { output.value.clone() },
        "cards": output.cards().map(card).collect::<Value>(),
        "images": output.content.iter().flatten().filter(is_picture).map(address).collect::<Value>(),
    })
}
