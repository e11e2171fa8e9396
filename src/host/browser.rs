//! `ctx.browser`: the browser's tools through the gate, and helpers that take a CSS selector.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::{Ctx, Table};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{self, HumanDuration, Map, Value, json};

const PATIENCE: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(150);

/// A function's one required text, or the table of its tool's arguments.
#[derive(Deserialize)]
#[serde(untagged, expecting = "text, or a table of arguments")]
enum Given {
    Text(String),
    Table(Map),
}

impl Given {
    fn into_table(self, main: &str) -> Value {
        let Self::Table(mut args) = self else { return self.text().map_or(Value::Null, |text| json!({ main: text })) };
        if let Some(selector) = args.shift_remove("selector") {
            args.insert("target".into(), selector);
        }
        args.into()
    }

    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

pub fn register(table: &mut Table) {
    macro_rules! tools {
        ($($name:literal $main:literal),+) => {$(
            table.nested(
                concat!("ctx.browser.", $name, "(args?: table|string): any"),
                concat!("Calls `browser_", $name, "`. Text alone is its `", $main, "`."),
                |ctx, (given,): (Option<Given>,)| async move {
                    call(&ctx, concat!("browser_", $name), given.map_or(json!({}), |given| given.into_table($main))).await
                },
            );
        )+};
        ($($name:literal),+) => {$(
            table.nested(concat!("ctx.browser.", $name, "(args?: table): any"), concat!("Calls `browser_", $name, "`."), |ctx, (args,): (Option<Map>,)| async move {
                call(&ctx, concat!("browser_", $name), args.unwrap_or_default().into()).await
            });
        )+};
    }
    tools!("navigate" "url", "snapshot" "target", "find" "text", "hover" "target", "press_key" "key", "evaluate" "function", "wait_for" "text", "tabs" "action");
    tools!(
        "navigate_back",
        "drag",
        "type",
        "fill_form",
        "select_option",
        "handle_dialog",
        "resize",
        "console_messages",
        "network_requests",
        "take_screenshot",
        "close"
    );
    table.nested(
        "ctx.browser.screenshot(args?: table): Content",
        "A picture of the page, with its console errors.",
        |ctx, (args,): (Option<Map>,)| async move { call(&ctx, "screenshot", args.unwrap_or_default().into()).await },
    );
    table.nested(
        "ctx.browser.click(selector: string|table): any",
        "Waits for an element and clicks it. A table is `browser_click`'s arguments.",
        |ctx, (given,): (Given,)| async move {
            if let Some(selector) = given.text() {
                wait(&ctx, selector, PATIENCE).await?;
            }
            call(&ctx, "browser_click", given.into_table("target")).await
        },
    );
    table.nested(
        "ctx.browser.fill(selector: string, value: any)",
        "Waits for a field and puts text into it.",
        |ctx, (selector, text): (String, Value)| async move {
            wait(&ctx, &selector, PATIENCE).await?;
            call(&ctx, "browser_type", json!({ "target": selector, "text": value::text(&text) }))
                .await
                .map(|_| Value::Null)
        },
    );
    table.nested(
        "ctx.browser.text(selector: string): string",
        "Waits for an element and gives its text. A table's cells have tabs between them.",
        |ctx, (selector,): (String,)| async move { wait(&ctx, &selector, PATIENCE).await },
    );
    table.nested(
        "ctx.browser.wait(selector: string, timeout?: Duration)",
        "Waits until an element is there, for 10 s by default.",
        |ctx, (selector, timeout): (String, Option<HumanDuration>)| async move {
            wait(&ctx, &selector, timeout.map_or(PATIENCE, |timeout| timeout.0)).await.map(|_| Value::Null)
        },
    );
}

async fn call(ctx: &Ctx, tool: &str, args: Value) -> Result<Value> {
    if ctx.call.context.hub.settings().browser.is_none() {
        return Err(Error::failed("the browser is off").hint("set `browser = true` in hub.lua"));
    }
    Ok(ctx.call.context.hub.call(&ctx.call, tool, args).await?.value)
}

/// Gives the element's text. It asks again and again, since a page that is being left cannot be waited in.
async fn wait(ctx: &Ctx, selector: &str, patience: Duration) -> Result<Value> {
    let function = format!(
        "() => {{ const found = document.querySelector({}); return found && (found.matches('input,textarea,select') ? found.value : found.innerText ?? found.textContent) }}",
        json!(selector)
    );
    let until = Instant::now() + patience;
    loop {
        match call(ctx, "browser_evaluate", json!({ "function": function })).await {
            Ok(Value::Null) if ctx.call.context.dry_run => return Ok("".into()),
            Err(error) if !error.message().contains("context was destroyed") => return Err(error),
            Ok(Value::Null) | Err(_) if Instant::now() < until => tokio::time::sleep(LOOK_EVERY).await,
            Ok(Value::Null) | Err(_) => {
                return Err(Error::new(
                    ErrorKind::Timeout,
                    format!("nothing on the page matched `{selector}` in {}", HumanDuration(patience)),
                ));
            }
            text => return text,
        }
    }
}
