//! `/tools`: what the user can call, why one definition wins, and a form to try it.

use std::cmp::Reverse;

use axum::extract::{Path, Query};

use super::form::FormFields;
use super::page::{ErrorPage, PageResult};
use super::tool_call::{self, Attempt, callable_tools, caller_for, find_tool};
use super::tool_form::{self, JSON_KEY};
use super::user::{ConsoleUser, may_see};
use crate::domain::{DefinitionKind, ListedTool, Origin, Scope};
use crate::value::{self, Value, json};

pub async fn list(user: ConsoleUser, Query(query): Query<FormFields>) -> PageResult {
    let caller = caller_for(&user, &query);
    let search = query.get("q").to_lowercase();
    let mut tools = callable_tools(&user, &caller).await;
    // Those that have the most words are listed, since people also type words that no tool has.
    let best = tools.iter().map(|tool| matching_words(tool, &search)).max().unwrap_or(0);
    tools.retain(|tool| search.is_empty() || (best > 0 && matching_words(tool, &search) == best));
    let words_in_name = |tool: &ListedTool| search.split_whitespace().filter(|word| tool.name.contains(word)).count();
    tools.sort_by_key(|tool| (Reverse(words_in_name(tool)), tool.scope == Scope::BuiltIn));
    let summary =
        |tool: &ListedTool| json!({ "name": tool.name, "description": tool.description, "scope": tool.scope.kind() });
    let mut values =
        json!({ "tools": tools.iter().map(summary).collect::<Value>(), "query": query, "agent": caller.agent });
    if user.permissions().is_admin() {
        values["agents"] = user.hub.snapshot().catalog().agents.keys().cloned().collect();
    }
    user.render("tools", values)
}

fn matching_words(tool: &ListedTool, search: &str) -> usize {
    let text = format!("{} {}", tool.name, tool.description).to_lowercase();
    let is_filler = |word: &&str| matches!(*word, "tool" | "tools") && search.contains(' ');
    search.split_whitespace().filter(|word| !is_filler(word) && text.contains(word)).count()
}

pub async fn show(user: ConsoleUser, Path(name): Path<String>, Query(query): Query<FormFields>) -> PageResult {
    let caller = caller_for(&user, &query);
    let Some(tool) = find_tool(&user, &caller, &name).await else {
        return Err(ErrorPage::no_such("tool", &format!("\"{name:.90}\"")));
    };
    let stored = tool_call::stored_attempt(&user, &name, query.get("result"))?;
    let is_forgotten = stored.is_none() && query.optional("result").is_some();
    let (attempt, result) = stored.unwrap_or_else(|| {
        let inputs = tool_form::inputs_for(&tool.params, &earlier_arguments(&user, &query));
        (Attempt { inputs, ..Attempt::default() }, None)
    });
    let mut chain = user.hub.snapshot_for(&caller).gate().catalog.explain(&name, &caller);
    if !user.permissions().is_admin() {
        chain.retain(|definition| definition["status"] != "out of scope");
    }
    let values = json!({
        "tool": { "name": name, "description": tool.description },
        "flow": DefinitionKind::Flow.unqualify(&name),
        "connector": if let Origin::Connector { server, .. } = &tool.origin { Some(server) } else { None },
        "agent": caller.agent,
        "load_errors": load_errors(&user, &chain),
        "chain": chain,
        "fields": tool_form::view(&tool.params, &attempt.inputs, &attempt.errors),
        "json": (attempt.inputs.0.contains_key(JSON_KEY) || query.optional("json").is_some()).then(|| json!({
            "text": attempt.inputs.0.get(JSON_KEY).map_or("{}", String::as_str),
            "error": attempt.errors.get(JSON_KEY),
            "schema": tool.params.json(),
        })),
        "has_errors": !attempt.errors.is_empty(),
        "result": result,
        "forgotten_call": is_forgotten.then(|| query.get("result")),
    });
    user.render("tool", values)
}

/// The masked arguments of the run or the request that the form is to be filled in from.
fn earlier_arguments(user: &ConsoleUser, query: &FormFields) -> Value {
    let (store, permissions) = (user.hub.store(), user.permissions());
    let run =
        query.optional("run").and_then(|id| store.run(&id).ok()).filter(|run| permissions.may_see_run(&run.caller));
    let approval = query.optional("approval").and_then(|id| store.approval(&id).ok());
    let of_approval = approval.filter(|approval| may_see(&permissions, approval)).map(|approval| approval.args);
    run.map(|run| run.args.masked).or(of_approval).unwrap_or_default()
}

/// The errors in the files of these definitions. One quotes its file, so only an admin gets more than the file's name.
fn load_errors(user: &ConsoleUser, chain: &[Value]) -> Vec<Value> {
    let reloads = json!(user.hub.reloads());
    let is_own = |error: &&Value| {
        chain.iter().any(|definition| error["file"].as_str() == value::text(&definition["source"]).split(':').next())
    };
    let errors = value::items(&reloads[0]["errors"]).iter().filter(is_own);
    errors
        .map(|error| if user.permissions().is_admin() { error.clone() } else { json!({ "file": error["file"] }) })
        .collect()
}
