//! `ctx.browser`: the browser's tools through the gate, and helpers that take a CSS selector.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::{Ctx, Table};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{self, HumanDuration, Map, Value, json};

const ELEMENT_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(150);

/// A browser tool's arguments: either a table of all of them, or only its main parameter as text.
#[derive(Deserialize)]
#[serde(untagged, expecting = "text, or a table of arguments")]
enum BrowserArguments {
    Text(String),
    Table(Map),
}

impl BrowserArguments {
    fn into_table(self, main_param: &str) -> Value {
        match self {
            Self::Text(text) => json!({ main_param: text }),
            Self::Table(mut args) => {
                if let Some(selector) = args.shift_remove("selector") {
                    args.insert("target".into(), selector);
                }
                args.into()
            }
        }
    }
}

/// Adds `ctx.browser.NAME`, which calls the tool `browser_NAME`. With `text = PARAM`, it also accepts a plain string
/// as that parameter. This is a macro because signatures and help are static strings.
macro_rules! register_tool {
    ($table:ident, $name:literal, text = $main_param:literal) => {
        $table.nested(
            concat!("ctx.browser.", $name, "(args?: table|string): any"),
            concat!("Calls `browser_", $name, "`. A plain string is its `", $main_param, "`."),
            |ctx, (args,): (Option<BrowserArguments>,)| async move {
                let args = args.map_or(json!({}), |args| args.into_table($main_param));
                call_tool(&ctx, concat!("browser_", $name), args).await
            },
        )
    };
    ($table:ident, $name:literal) => {
        $table.nested(
            concat!("ctx.browser.", $name, "(args?: table): any"),
            concat!("Calls `browser_", $name, "`."),
            |ctx, (args,): (Option<Map>,)| async move {
                call_tool(&ctx, concat!("browser_", $name), args.unwrap_or_default().into()).await
            },
        )
    };
}

pub fn register(table: &mut Table) {
    register_tool!(table, "navigate", text = "url");
    register_tool!(table, "snapshot", text = "target");
    register_tool!(table, "find", text = "text");
    register_tool!(table, "hover", text = "target");
    register_tool!(table, "press_key", text = "key");
    register_tool!(table, "evaluate", text = "function");
    register_tool!(table, "wait_for", text = "text");
    register_tool!(table, "tabs", text = "action");
    register_tool!(table, "navigate_back");
    register_tool!(table, "drag");
    register_tool!(table, "type");
    register_tool!(table, "fill_form");
    register_tool!(table, "select_option");
    register_tool!(table, "handle_dialog");
    register_tool!(table, "resize");
    register_tool!(table, "console_messages");
    register_tool!(table, "network_requests");
    register_tool!(table, "take_screenshot");
    register_tool!(table, "close");
    table.nested(
        "ctx.browser.screenshot(args?: table): Content",
        "A picture of the page, with its console errors.",
        screenshot,
    );
    table.nested(
        "ctx.browser.click(selector: string|table): any",
        "Waits for an element and clicks it. A table is `browser_click`'s arguments.",
        click,
    );
    table.nested("ctx.browser.fill(selector: string, value: any)", "Waits for a field and puts text into it.", fill);
    table.nested(
        "ctx.browser.text(selector: string): string",
        "Waits for an element and gives its text. A table's cells have tabs between them.",
        |ctx, (selector,): (String,)| async move { wait_for_element(&ctx, &selector, ELEMENT_TIMEOUT).await },
    );
    table.nested(
        "ctx.browser.wait(selector: string, timeout?: Duration)",
        "Waits until an element is there, for 10 s by default.",
        wait,
    );
}

async fn screenshot(ctx: Ctx, (args,): (Option<Map>,)) -> Result<Value> {
    call_tool(&ctx, "screenshot", args.unwrap_or_default().into()).await
}

async fn click(ctx: Ctx, (args,): (BrowserArguments,)) -> Result<Value> {
    if let BrowserArguments::Text(selector) = &args {
        wait_for_element(&ctx, selector, ELEMENT_TIMEOUT).await?;
    }
    call_tool(&ctx, "browser_click", args.into_table("target")).await
}

async fn fill(ctx: Ctx, (selector, text): (String, Value)) -> Result<Value> {
    wait_for_element(&ctx, &selector, ELEMENT_TIMEOUT).await?;
    call_tool(&ctx, "browser_type", json!({ "target": selector, "text": value::text(&text) })).await?;
    Ok(Value::Null)
}

async fn wait(ctx: Ctx, (selector, timeout): (String, Option<HumanDuration>)) -> Result<Value> {
    let timeout = timeout.map_or(ELEMENT_TIMEOUT, |timeout| timeout.0);
    wait_for_element(&ctx, &selector, timeout).await?;
    Ok(Value::Null)
}

async fn call_tool(ctx: &Ctx, tool: &str, args: Value) -> Result<Value> {
    if ctx.call.context.hub.settings().browser.is_none() {
        return Err(Error::failed("the browser is off").hint("set `browser = true` in hub.lua"));
    }
    Ok(ctx.call.context.hub.call(&ctx.call, tool, args).await?.value)
}

/// Returns the element's text. It polls, because a wait inside the page would not survive a navigation.
async fn wait_for_element(ctx: &Ctx, selector: &str, timeout: Duration) -> Result<Value> {
    let function = format!(
        "() => {{ const found = document.querySelector({}); \
         return found && (found.matches('input,textarea,select') \
         ? found.value : found.innerText ?? found.textContent) }}",
        json!(selector)
    );
    let deadline = Instant::now() + timeout;
    loop {
        match call_tool(ctx, "browser_evaluate", json!({ "function": function })).await {
            Ok(Value::Null) if ctx.call.context.dry_run => return Ok("".into()),
            // The element is not there yet.
            Ok(Value::Null) => {}
            // The page is navigating.
            Err(error) if error.message().contains("context was destroyed") => {}
            result => return result,
        }
        if Instant::now() >= deadline {
            let message = format!("nothing on the page matched `{selector}` in {}", HumanDuration(timeout));
            return Err(Error::new(ErrorKind::Timeout, message));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
