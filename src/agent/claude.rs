//! `claude-local`: the installed Claude Code, with its own tools off and the agent's lent to it over MCP.

use futures::FutureExt;

use super::Work;
use super::program::{self, Running};
use crate::connector::loopback::LoopbackMcpServer;
use crate::domain::{ChatMessage, Model, Usage};
use crate::error::{Context, Error, Result};
use crate::value::{self, Value, json};

const SERVER: &str = "hub";

pub(super) async fn converse(work: &Work<'_>, model: Model, conversation: &[ChatMessage]) -> Result<String> {
    let toolbox = work.toolbox.clone();
    let loan = LoopbackMcpServer::open(&work.toolbox.tools, move |name, args| {
        let toolbox = toolbox.clone();
        async move {
            let reply = toolbox.use_tool(&name, args).await;
            let images =
                reply.images.iter().map(|(kind, data)| json!({ "type": "image", "mimeType": kind, "data": data }));
            let content: Value = [json!({ "type": "text", "text": reply.text })].into_iter().chain(images).collect();
            json!({ "content": content, "isError": reply.is_error })
        }
        .boxed()
    })
    .await?;
    // Files keep the token and the instructions out of the list of processes.
    let server = json!({ "type": "http", "url": loan.url, "headers": { "Authorization": loan.authorization } });
    let folder = tempfile::tempdir().and_then(|folder| {
        std::fs::write(folder.path().join("mcp.json"), json!({ "mcpServers": { SERVER: server } }).to_string())?;
        std::fs::write(folder.path().join("system.md"), &work.role.instructions).map(|()| folder)
    });
    let folder = folder.context(|| "cannot make a temporary folder")?;
    let mut command = program::command(
        work,
        "claude",
        &["ANTHROPIC_", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_", "CLAUDE_CODE_USE_"],
        folder.path(),
    );
    command.args(["-p", "--tools", "", "--setting-sources", "", "--mcp-config", "mcp.json", "--strict-mcp-config"]);
    command.args([
        "--allowedTools",
        &format!("mcp__{SERVER}"),
        "--permission-mode",
        "dontAsk",
        "--disable-slash-commands",
    ]);
    command.args([
        "--output-format",
        "stream-json",
        "--verbose",
        "--include-partial-messages",
        "--no-session-persistence",
    ]);
    command.args(["--system-prompt-file", "system.md", "--max-turns", &work.role.max_turns.to_string()]);
    command.args(model.name.iter().flat_map(|name| ["--model", name]));
    // With attachments on, `@file` in a prompt would send that file to the model.
    command.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1").env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    command.env("ENABLE_TOOL_SEARCH", "false");
    let mut claude = Running::start("claude", &mut command)?;
    claude.send(program::as_one_prompt(conversation)).await;
    claude.input = None;
    loop {
        let event = claude.next().await?;
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("system"), Some("init")) if event["mcp_servers"][0]["status"] != "connected" => {
                return Err(Error::failed("Claude Code could not connect to the agent's tools"));
            }
            (Some("stream_event"), _) => work.show(event["event"]["delta"]["text"].as_str().unwrap_or_default()),
            (Some("user"), _) => {
                work.pause();
            }
            (Some("assistant"), _) => refuse_invented(work, &event["message"]["content"]).await,
            (Some("result"), subtype) => {
                let count = |name| event["usage"][name].as_u64().unwrap_or_default();
                let input_tokens =
                    count("input_tokens") + count("cache_creation_input_tokens") + count("cache_read_input_tokens");
                work.count(Usage { input_tokens, output_tokens: count("output_tokens") });
                let said = value::text(event.get("result").unwrap_or(&event["errors"])).into_owned();
                return match subtype {
                    Some("error_max_turns") => Err(work.out_of_turns()),
                    _ if event["is_error"] == true => Err(Error::failed(format!("Claude Code failed: {said}"))),
                    _ => Ok(said),
                };
            }
            _ => {}
        }
    }
}

/// Claude Code answers a call to a tool that it was not lent by itself. The gate still records the try.
async fn refuse_invented(work: &Work<'_>, blocks: &Value) {
    for block in blocks.as_array().into_iter().flatten().filter(|block| block["type"] == "tool_use") {
        let full = block["name"].as_str().unwrap_or_default();
        let name = full.strip_prefix(&format!("mcp__{SERVER}__")).unwrap_or(full);
        if work.toolbox.find(name).is_none() {
            work.toolbox.use_tool(name, block["input"].clone()).await;
        }
    }
}
