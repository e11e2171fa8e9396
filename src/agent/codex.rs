//! `codex-local`: the installed Codex as an app server, with its own tools off and the agent's as dynamic tools.

use std::path::Path;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::Work;
use super::program::{self, Running};
use crate::domain::{ChatMessage, Model, Usage};
use crate::error::{Context, Error, Result};
use crate::process::child::ProcessTree;
use crate::value::{self, Map, Value, json};

const VARIABLES: [&str; 2] = ["OPENAI_", "CODEX_"];
/// No one switch turns its tools off. These and the model catalog do, between them.
const SETTINGS: [&str; 14] = [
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
/// Codex keeps names that begin with `mcp__` for its own servers.
const LENT: (&str, &str) = ("mcp__", "hub__");

/// Its own models, each without the tools that go with it.
async fn write_catalog(work: &Work<'_>, folder: &Path) -> Result<()> {
    let mut command = program::command(work, "codex", &VARIABLES, folder);
    let started = command
        .args(["debug", "models", "--bundled"])
        .spawn()
        .map_err(|error| program::not_started("codex", &error))?;
    let listed = ProcessTree::new(started).finish(&[], 64 << 20).await.context(|| "lost track of `codex`")?;
    let mut catalog: Map =
        serde_json::from_slice(&listed.stdout).context(|| "`codex debug models` gave no catalog; upgrade Codex")?;
    let bare = json!({
        "tool_mode": "direct", "shell_type": "disabled", "apply_patch_tool_type": null, "supports_search_tool": false,
        "experimental_supported_tools": [], "multi_agent_version": null,
    });
    for model in
        catalog.get_mut("models").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
    {
        model.extend(bare.as_object().cloned().unwrap_or_default());
    }
    std::fs::write(folder.join("models.json"), json!(catalog).to_string()).context(|| "cannot write a temporary file")
}

async fn request(codex: &mut Running, method: &str, params: Value) -> Result<Value> {
    codex.send(json!({ "id": method, "method": method, "params": params })).await;
    loop {
        let mut message = codex.next().await?;
        match message.get("error") {
            _ if message["id"] != method => {}
            Some(error) => {
                return Err(Error::failed(format!("Codex refused `{method}`: {}", value::thrown_text(error))));
            }
            None => return Ok(message["result"].take()),
        }
    }
}

async fn begin(work: &Work<'_>, model: Model, folder: &Path, prompt: String) -> Result<Running> {
    write_catalog(work, folder).await?;
    let mut command = program::command(work, "codex", &VARIABLES, folder);
    let catalog = format!("model_catalog_json={}", json!(folder.join("models.json").to_string_lossy()));
    command.arg("app-server").args(SETTINGS.into_iter().chain([&*catalog]).flat_map(|setting| ["-c", setting]));
    let mut codex = Running::start("codex", &mut command)?;
    let client = json!({ "name": "hubrun", "version": env!("CARGO_PKG_VERSION") });
    request(&mut codex, "initialize", json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } }))
        .await?;
    codex.send(json!({ "method": "initialized" })).await;
    let own = request(&mut codex, "config/read", json!({})).await?;
    let servers = own["config"]["mcp_servers"].as_object().into_iter().flatten();
    let servers: Map = servers.map(|(name, _)| (name.clone(), json!({ "enabled": false }))).collect();
    let tools = work.toolbox.tools.iter().map(|tool| {
        let name = tool.name.strip_prefix(LENT.0).map_or_else(|| tool.name.clone(), |rest| format!("{}{rest}", LENT.1));
        json!({ "type": "function", "name": name, "description": tool.description, "inputSchema": tool.params.json() })
    });
    let thread = json!({
        "model": model.name, "baseInstructions": work.role.instructions, "dynamicTools": tools.collect::<Value>(),
        "ephemeral": true, "approvalPolicy": "never", "sandbox": "read-only", "environments": [], "config": { "mcp_servers": servers },
    });
    let thread = request(&mut codex, "thread/start", thread).await?;
    let turn = json!({ "threadId": thread["thread"]["id"], "input": [{ "type": "text", "text": prompt }] });
    request(&mut codex, "turn/start", turn).await.map(|_| codex)
}

async fn use_tool(work: &Work<'_>, request: Value) -> Value {
    let given = value::text(&request["params"]["tool"]);
    let is_own = work.toolbox.tools.iter().any(|tool| tool.name == given);
    let name = given
        .strip_prefix(LENT.1)
        .filter(|_| !is_own)
        .map_or_else(|| given.to_string(), |rest| format!("{}{rest}", LENT.0));
    let reply = work.toolbox.use_tool(&name, request["params"]["arguments"].clone()).await;
    let images = reply
        .images
        .iter()
        .map(|(kind, data)| json!({ "type": "inputImage", "imageUrl": format!("data:{kind};base64,{data}") }));
    let items: Value = [json!({ "type": "inputText", "text": reply.text })].into_iter().chain(images).collect();
    json!({ "id": request["id"], "result": { "success": !reply.is_error, "contentItems": items } })
}

pub(super) async fn converse(work: &Work<'_>, model: Model, conversation: &[ChatMessage]) -> Result<String> {
    let folder = tempfile::tempdir().context(|| "cannot make a temporary folder")?;
    let mut codex = begin(work, model, folder.path(), program::as_one_prompt(conversation)).await?;
    let (mut calls, mut turns, mut answer, mut streamed) = (FuturesUnordered::new(), 0, String::new(), false);
    loop {
        let message = tokio::select! {
            message = codex.next() => message?,
            Some(result) = calls.next() => {
                codex.send(result).await;
                continue;
            }
        };
        let params = &message["params"];
        match message["method"].as_str().unwrap_or_default() {
            // It has no limit of its own. It reports its usage once for each turn.
            "item/tool/call" if turns + 1 >= work.role.max_turns => return Err(work.out_of_turns()),
            "thread/tokenUsage/updated" if turns >= work.role.max_turns => return Err(work.out_of_turns()),
            "item/tool/call" => {
                work.pause();
                calls.push(use_tool(work, message));
            }
            "thread/tokenUsage/updated" => {
                let count = |name| params["tokenUsage"]["last"][name].as_u64().unwrap_or_default();
                work.count(Usage { input_tokens: count("inputTokens"), output_tokens: count("outputTokens") });
                turns += 1;
            }
            "item/agentMessage/delta" => {
                work.show(&value::text(&params["delta"]));
                streamed = true;
            }
            "item/completed" if params["item"]["type"] == "agentMessage" => {
                answer = value::text(&params["item"]["text"]).into_owned();
                work.show(if std::mem::take(&mut streamed) { "" } else { &answer });
            }
            "turn/completed" if params["turn"]["status"] == "completed" => return Ok(answer),
            "turn/completed" => {
                return Err(Error::failed(format!("Codex failed: {}", value::thrown_text(&params["turn"]["error"]))));
            }
            _ if message.get("id").is_some() => {
                codex.send(json!({ "id": message["id"], "error": { "code": -32601, "message": "the hub does not do that" } })).await;
            }
            _ => {}
        }
    }
}
