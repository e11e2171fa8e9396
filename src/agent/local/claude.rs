//! `claude-local`: the installed Claude Code, with its built-in tools off and the agent's tools served to it over MCP.

use std::io;
use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use tempfile::TempDir;
use tokio::process::Command;

use super::process::{self, AgentProcess};
use super::variables;
use crate::agent::api::update_usage;
use crate::agent::failure::{Cause, Failure};
use crate::agent::model_tools::ModelTool;
use crate::agent::session::AgentSession;
use crate::agent::toolbox::Toolbox;
use crate::connector::loopback::LoopbackMcpServer;
use crate::domain::{Model, Reasoning, TokenUsage, ToolResult};
use crate::error::{Context, Error, Result};
use crate::value::{self, Value, json};

const MCP_SERVER_NAME: &str = "hub";
const MCP_CONFIG_FILE: &str = "mcp.json";
const SYSTEM_PROMPT_FILE: &str = "system.md";
/// Claude Code moves a longer result to a file that the model could not read. This is the most that it lets a tool ask
/// for.
const MAX_RESULT_CHARS: usize = 500_000;

pub async fn converse(session: &AgentSession<'_>, model: &Model) -> Result<String, Failure> {
    let server = serve_tools(&session.toolbox).await?;
    let folder = write_config_files(session, &server).context(|| "cannot make a temporary folder")?;
    let mut command = build_command(session, model, folder.path());
    let mut claude = AgentProcess::spawn("claude", &mut command)?;
    claude.send_line(process::build_prompt(session)).await;
    claude.close_stdin();
    let mut usage = ClaudeUsage::default();
    loop {
        let event = claude.next_message().await?;
        match event["type"].as_str().unwrap_or_default() {
            "system" if event["subtype"] == "init" && event["mcp_servers"][0]["status"] != "connected" => {
                return Err(Error::failed("Claude Code could not connect to the agent's tools").into());
            }
            "stream_event" => {
                session.stream_text(event["event"]["delta"]["text"].as_str().unwrap_or_default());
                usage.apply_event(session, model, &event["event"])?;
            }
            // Tool results appear as user messages.
            "user" => session.end_paragraph(),
            "assistant" => audit_unknown_tool_calls(session, &event["message"]["content"]).await,
            "result" => {
                usage.record_rest(session, model, &event["usage"]);
                return handle_result(session, &event);
            }
            _ => {}
        }
    }
}

async fn serve_tools(toolbox: &Arc<Toolbox>) -> Result<LoopbackMcpServer> {
    let shared_toolbox = toolbox.clone();
    LoopbackMcpServer::open(toolbox.offered_tools.iter().map(to_mcp_tool).collect(), move |name, args| {
        let toolbox = shared_toolbox.clone();
        async move { to_mcp_result(&toolbox.call_tool(&name, &args).await) }.boxed()
    })
    .await
}

fn to_mcp_tool(tool: &ModelTool) -> Value {
    json!({
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.params.json,
        "_meta": { "anthropic/maxResultSizeChars": MAX_RESULT_CHARS },
    })
}

fn to_mcp_result(result: &ToolResult) -> Value {
    let mut content = vec![json!({ "type": "text", "text": result.text })];
    for image in &result.images {
        content.push(json!({ "type": "image", "mimeType": image.mime_type, "data": image.base64 }));
    }
    json!({ "content": content, "isError": result.error.is_some() })
}

/// The token and the instructions go in files, because arguments would be visible in the list of processes.
fn write_config_files(session: &AgentSession, server: &LoopbackMcpServer) -> io::Result<TempDir> {
    let server = json!({
        "type": "http",
        "url": server.url,
        "headers": { "Authorization": server.authorization },
        "timeout": timeout_ms(session),
    });
    let mcp_config = json!({ "mcpServers": { MCP_SERVER_NAME: server } });
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join(MCP_CONFIG_FILE), mcp_config.to_string())?;
    std::fs::write(folder.path().join(SYSTEM_PROMPT_FILE), &session.config.instructions)?;
    Ok(folder)
}

/// The hub ends a slow call itself, so Claude Code must wait for as long as the question may take.
fn timeout_ms(session: &AgentSession) -> u128 {
    session.call.timeout.as_millis().clamp(1000, i32::MAX as u128)
}

fn build_command(session: &AgentSession, model: &Model, folder: &Path) -> Command {
    let env_prefixes = variables::for_claude(session.call.context.hub.environment());
    let mut command = process::command(session, "claude", &env_prefixes, folder);
    command
        .arg("-p")
        .args(["--tools", ""])
        .args(["--setting-sources", ""])
        .args(["--mcp-config", MCP_CONFIG_FILE])
        .arg("--strict-mcp-config")
        .args(["--allowedTools", &format!("mcp__{MCP_SERVER_NAME}")])
        .args(["--permission-mode", "dontAsk"])
        .arg("--disable-slash-commands")
        .args(["--output-format", "stream-json"])
        .arg("--verbose")
        .arg("--include-partial-messages")
        .arg("--no-session-persistence")
        .args(["--system-prompt-file", SYSTEM_PROMPT_FILE])
        .args(["--max-turns", &session.config.max_turns.to_string()]);
    if let Some(name) = &model.name {
        command.args(["--model", name]);
    }
    match model.reasoning.as_ref().and_then(Reasoning::effort) {
        Some("none") => _ = command.env("MAX_THINKING_TOKENS", "0"),
        Some(effort) => _ = command.args(["--effort", if effort == "minimal" { "low" } else { effort }]),
        None => {}
    }
    if let Some(max_tokens) = model.max_tokens {
        command.env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", max_tokens.to_string());
    }
    command.env("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", timeout_ms(session).to_string());
    command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
    command.env("MAX_MCP_OUTPUT_TOKENS", MAX_RESULT_CHARS.to_string());
    // With attachments on, `@file` in a prompt would send that file to the model.
    command.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
    command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    command.env("ENABLE_TOOL_SEARCH", "false");
    command
}

/// Claude Code rejects a call to an unknown tool by itself. It is also sent to the gate, so that it is audited.
async fn audit_unknown_tool_calls(session: &AgentSession<'_>, blocks: &Value) {
    for block in blocks.as_array().into_iter().flatten().filter(|block| block["type"] == "tool_use") {
        let full_name = block["name"].as_str().unwrap_or_default();
        let name = full_name.strip_prefix(&format!("mcp__{MCP_SERVER_NAME}__")).unwrap_or(full_name);
        if session.toolbox.find(name).is_none() {
            session.toolbox.call_tool(name, &block["input"]).await;
        }
    }
}

/// Usage is recorded after each reply, so that the budget can end a loop that Claude Code runs.
#[derive(Default)]
struct ClaudeUsage {
    current_reply: TokenUsage,
    recorded: TokenUsage,
}

impl ClaudeUsage {
    fn apply_event(&mut self, session: &AgentSession, model: &Model, event: &Value) -> Result<()> {
        update_usage(&mut self.current_reply, &event.get("message").unwrap_or(event)["usage"]);
        if event["type"] != "message_delta" {
            return Ok(());
        }
        self.recorded += self.current_reply;
        session.usage.add(model, std::mem::take(&mut self.current_reply));
        if event["delta"]["stop_reason"] == "tool_use" { session.usage.check_budget() } else { Ok(()) }
    }

    /// The total also covers requests that were not streamed.
    fn record_rest(&self, session: &AgentSession, model: &Model, reported_total: &Value) {
        let mut total = TokenUsage::default();
        update_usage(&mut total, reported_total);
        let input_tokens = total.input_tokens.saturating_sub(self.recorded.input_tokens);
        let output_tokens = total.output_tokens.saturating_sub(self.recorded.output_tokens);
        session.usage.add(model, TokenUsage { input_tokens, output_tokens });
    }
}

/// Returns the answer or the error in the final event.
fn handle_result(session: &AgentSession, event: &Value) -> Result<String, Failure> {
    if event["subtype"] == "error_max_turns" {
        return Err(session.max_turns_error().into());
    }
    let text = value::text(event.get("result").unwrap_or(&event["errors"])).into_owned();
    if event["stop_reason"] == "refusal" {
        return Err(Failure::new(Cause::Refused, Error::failed(format!("the model refused to answer: {text}"))));
    }
    if event["is_error"] == true {
        let is_unavailable = matches!(event["api_error_status"].as_u64(), Some(404 | 429 | 500..));
        return Err(process::reported_failure(
            &text,
            is_unavailable,
            Error::failed(format!("Claude Code failed: {text}")),
        ));
    }
    Ok(text)
}
