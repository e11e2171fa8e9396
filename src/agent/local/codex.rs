//! `codex-local`: the installed Codex as a JSON-RPC app server, with its built-in tools off and the agent's tools as
//! dynamic tools.

use std::path::Path;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::process::Command;

use super::process::{self, AgentProcess};
use super::variables;
use crate::agent::failure::Failure;
use crate::agent::model_tools::ModelTool;
use crate::agent::session::AgentSession;
use crate::agent::toolbox::Toolbox;
use crate::domain::{Model, Reasoning, TokenUsage};
use crate::error::{Context, Error, Result};
use crate::process::child::ProcessTree;
use crate::value::{self, Map, Value, json};

/// No single switch turns the built-in tools off. These settings and the model catalog do it together.
const CONFIG_OVERRIDES: [&str; 14] = [
    "web_search=\"disabled\"",
    "tools.experimental_request_user_input.enabled=false",
    "skills.include_instructions=false",
    "project_doc_max_bytes=0",
    "features.apps=false",
    "features.goals=false",
    "features.hooks=false",
    "features.image_generation=false",
    "features.multi_agent=false",
    "features.plugins=false",
    "features.shell_tool=false",
    "features.sleep_tool=false",
    "features.unbounded_connection_retries=false",
    "features.view_image=false",
];
/// Codex reserves tool names with this prefix for its own MCP servers, so [`SUBSTITUTE_PREFIX`] replaces it.
const RESERVED_PREFIX: &str = "mcp__";
const SUBSTITUTE_PREFIX: &str = "hub__";
/// The kinds of error that another model would not have.
const UNAVAILABLE_ERRORS: [&str; 5] =
    ["LimitExceeded", "serverOverloaded", "internalServerError", "ConnectionFailed", "TooManyFailedAttempts"];
const MODEL_CATALOG_FILE: &str = "models.json";
const MAX_MODEL_CATALOG_BYTES: usize = 64 << 20;
/// JSON-RPC's error code for an unknown method.
const METHOD_NOT_FOUND: i32 = -32601;

pub async fn converse(session: &AgentSession<'_>, model: &Model) -> Result<String, Failure> {
    let folder = tempfile::tempdir().context(|| "cannot make a temporary folder")?;
    write_model_catalog(session, folder.path()).await?;
    let mut codex = start_app_server(session, folder.path()).await?;
    let thread_id = start_thread(&mut codex, session, model).await?;
    let prompt = process::build_prompt(session);
    let effort = model.reasoning.as_ref().and_then(Reasoning::effort);
    let turn = json!({ "threadId": thread_id, "input": [{ "type": "text", "text": prompt }], "effort": effort });
    send_request(&mut codex, "turn/start", turn).await?;
    read_answer(&mut codex, session, model).await
}

fn command(session: &AgentSession, folder: &Path) -> Command {
    process::command(session, "codex", &variables::for_codex(session.call.context.hub.environment()), folder)
}

/// Writes a copy of Codex's model catalog in which no model has built-in tools.
async fn write_model_catalog(session: &AgentSession<'_>, folder: &Path) -> Result<(), Failure> {
    let mut command = command(session, folder);
    command.args(["debug", "models", "--bundled"]);
    let child = command.spawn().map_err(|error| process::spawn_failure("codex", &error))?;
    let output = ProcessTree::new(child)
        .communicate(&[], MAX_MODEL_CATALOG_BYTES)
        .await
        .context(|| "cannot read the output of `codex`")?;
    let mut catalog: Map =
        serde_json::from_slice(&output.stdout).context(|| "`codex debug models` listed no models; upgrade Codex")?;

    let without_tools = json!({
        "tool_mode": "direct",
        "shell_type": "disabled",
        "apply_patch_tool_type": null,
        "supports_search_tool": false,
        "experimental_supported_tools": [],
        "multi_agent_version": null,
    });
    if let Some(Value::Array(models)) = catalog.get_mut("models") {
        for model in models.iter_mut().filter_map(Value::as_object_mut) {
            model.extend(without_tools.as_object().cloned().unwrap_or_default());
        }
    }
    let path = folder.join(MODEL_CATALOG_FILE);
    Ok(std::fs::write(path, json!(catalog).to_string()).context(|| "cannot write a temporary file")?)
}

/// Starts Codex and completes its handshake.
async fn start_app_server(session: &AgentSession<'_>, folder: &Path) -> Result<AgentProcess, Failure> {
    let mut command = command(session, folder);
    command.arg("app-server");
    for setting in CONFIG_OVERRIDES {
        command.args(["-c", setting]);
    }
    let catalog_path = json!(folder.join(MODEL_CATALOG_FILE).to_string_lossy());
    command.args(["-c", &format!("model_catalog_json={catalog_path}")]);
    // The hub has already limited each result. Codex would cut the middle out of one that is over this many tokens.
    let max_result_bytes = session.call.context.hub.limits().model_result.0;
    command.args(["-c", &format!("tool_output_token_limit={}", max_result_bytes.max(1000))]);
    let mut codex = AgentProcess::spawn("codex", &mut command)?;

    let client = json!({ "name": "hubrun", "version": env!("CARGO_PKG_VERSION") });
    let params = json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } });
    send_request(&mut codex, "initialize", params).await?;
    codex.send_line(json!({ "method": "initialized" })).await;
    Ok(codex)
}

/// Starts a thread that has the agent's tools and none of the user's MCP servers, and returns its id.
async fn start_thread(codex: &mut AgentProcess, session: &AgentSession<'_>, model: &Model) -> Result<Value> {
    let user_config = send_request(codex, "config/read", json!({})).await?;
    let user_servers = user_config["config"]["mcp_servers"].as_object().into_iter().flatten();
    let disabled_servers: Map = user_servers.map(|(name, _)| (name.clone(), json!({ "enabled": false }))).collect();
    let tools: Value = session.toolbox.offered_tools.iter().map(tool_definition).collect();
    let params = json!({
        "model": model.name,
        "baseInstructions": session.config.instructions,
        "dynamicTools": tools,
        "ephemeral": true,
        "approvalPolicy": "never",
        "sandbox": "read-only",
        "environments": [],
        "config": { "mcp_servers": disabled_servers },
    });
    let started = send_request(codex, "thread/start", params).await?;
    Ok(started["thread"]["id"].clone())
}

/// Sends a request and returns its result, skipping other messages. The method's name serves as the request's id.
async fn send_request(codex: &mut AgentProcess, method: &str, params: Value) -> Result<Value> {
    codex.send_line(json!({ "id": method, "method": method, "params": params })).await;
    loop {
        let mut message = codex.next_message().await?;
        if message["id"] != method {
            continue;
        }
        if let Some(error) = message.get("error") {
            return Err(Error::failed(format!("Codex refused `{method}`: {}", value::thrown_text(error))));
        }
        return Ok(message["result"].take());
    }
}

/// Handles Codex's messages and tool calls until it has finished, and returns the text of its last message.
async fn read_answer(codex: &mut AgentProcess, session: &AgentSession<'_>, model: &Model) -> Result<String, Failure> {
    // Codex has no turn limit. It reports its usage once for each turn, so those reports are counted.
    let max_turns = session.config.max_turns;
    let mut finished_turns = 0;
    let mut running_calls = FuturesUnordered::new();
    let mut answer = String::new();
    let mut has_called_tool = false;
    let mut was_streamed = false;
    loop {
        let message = tokio::select! {
            message = codex.next_message() => message?,
            Some(response) = running_calls.next() => {
                codex.send_line(response).await;
                continue;
            }
        };
        let params = &message["params"];
        match message["method"].as_str().unwrap_or_default() {
            "item/tool/call" => {
                if finished_turns + 1 >= max_turns {
                    return Err(session.max_turns_error().into());
                }
                has_called_tool = true;
                session.end_paragraph();
                running_calls.push(handle_tool_call(&session.toolbox, message));
            }
            "thread/tokenUsage/updated" => {
                if finished_turns >= max_turns {
                    return Err(session.max_turns_error().into());
                }
                let tokens = |field| params["tokenUsage"]["last"][field].as_u64().unwrap_or_default();
                session.usage.add(
                    model,
                    TokenUsage { input_tokens: tokens("inputTokens"), output_tokens: tokens("outputTokens") },
                );
                finished_turns += 1;
                if std::mem::take(&mut has_called_tool) {
                    session.usage.check_budget()?;
                }
            }
            "item/agentMessage/delta" => {
                session.stream_text(&value::text(&params["delta"]));
                was_streamed = true;
            }
            "item/completed" if params["item"]["type"] == "agentMessage" => {
                answer = value::text(&params["item"]["text"]).into_owned();
                if !was_streamed {
                    session.stream_text(&answer);
                }
                was_streamed = false;
            }
            "turn/completed" if params["turn"]["status"] == "completed" => return Ok(answer),
            "turn/completed" => return Err(turn_failure(&params["turn"]["error"])),
            _ if message.get("id").is_some() => {
                let error = json!({ "code": METHOD_NOT_FOUND, "message": "the hub does not support this request" });
                codex.send_line(json!({ "id": message["id"], "error": error })).await;
            }
            _ => {}
        }
    }
}

fn turn_failure(reported: &Value) -> Failure {
    let kind = reported["codexErrorInfo"].to_string();
    let is_unavailable = UNAVAILABLE_ERRORS.iter().any(|unavailable| kind.contains(unavailable));
    let error = Error::failed(format!("Codex failed: {}", value::thrown_text(reported)));
    process::reported_failure(&reported.to_string(), is_unavailable, error)
}

/// Calls the tool that Codex requested, and returns the JSON-RPC response.
async fn handle_tool_call(toolbox: &Toolbox, request: Value) -> Value {
    let name = to_hub_tool_name(toolbox, &value::text(&request["params"]["tool"]));
    let result = toolbox.call_tool(&name, &request["params"]["arguments"]).await;
    let mut items = vec![json!({ "type": "inputText", "text": result.text })];
    for image in &result.images {
        items.push(json!({ "type": "inputImage", "imageUrl": image.data_url() }));
    }
    json!({ "id": request["id"], "result": { "success": result.error.is_none(), "contentItems": items } })
}

fn tool_definition(tool: &ModelTool) -> Value {
    let name = to_codex_tool_name(&tool.name);
    json!({ "type": "function", "name": name, "description": tool.description, "inputSchema": tool.params.json })
}

fn to_codex_tool_name(hub_name: &str) -> String {
    match hub_name.strip_prefix(RESERVED_PREFIX) {
        Some(rest) => format!("{SUBSTITUTE_PREFIX}{rest}"),
        None => hub_name.to_owned(),
    }
}

/// Undoes [`to_codex_tool_name`], unless a tool really has the name that Codex used.
fn to_hub_tool_name(toolbox: &Toolbox, codex_name: &str) -> String {
    let is_real_name = toolbox.offered_tools.iter().any(|tool| tool.name == codex_name);
    match codex_name.strip_prefix(SUBSTITUTE_PREFIX) {
        Some(rest) if !is_real_name => format!("{RESERVED_PREFIX}{rest}"),
        _ => codex_name.to_owned(),
    }
}
