//! One owner's tabs and cookies: a session with Playwright MCP, and the limits on where its pages may go.
//!
//! In this file, `script` is the calling script, whose `uses.browser` lists the origins that it may visit. Without
//! one, any HTTP or HTTPS address is allowed.

use std::sync::Arc;

use url::Url;

use super::playwright::PlaywrightServer;
use crate::connector::StandaloneMcpClient;
use crate::domain::{Call, Output, Uses};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Store;
use crate::value::{Value, json, marker};

const BLANK_PAGE: &str = "about:blank";
/// An error from Playwright that contains one of these means that the context is gone.
const CONTEXT_LOST_MESSAGES: [&str; 3] = ["has been closed", "crashed", "has disconnected"];
/// JavaScript that aborts every navigation to an origin that is not in `origins`.
const BLOCK_NAVIGATION_JS: &str = "await page.context().route(() => true, route => {
            const request = route.request(), url = request.url() + '/';
            const leaves = request.isNavigationRequest() && !origins.some(origin => url.startsWith(origin + '/'));
            return leaves ? route.abort('aborted') : route.fallback();
        })";

pub struct BrowserContext {
    client: StandaloneMcpClient,
    /// This is `None` if the server is external.
    server: Option<Arc<PlaywrightServer>>,
    profile: Option<LoginProfile>,
    /// The origins to which its pages may currently navigate. `None` allows all.
    allowed_origins: Option<Vec<String>>,
}

/// Cookies and local storage that outlive the context.
struct LoginProfile {
    credentials_key: String,
    /// Playwright's storage state, as it was last saved.
    saved_state: Value,
}

impl BrowserContext {
    pub async fn open(
        client: StandaloneMcpClient,
        server: Option<Arc<PlaywrightServer>>,
        profile_name: Option<String>,
        store: &Store,
    ) -> Result<Self> {
        let mut context = Self { client, server, profile: None, allowed_origins: None };
        if let Some(name) = profile_name {
            let credentials_key = format!("browser profile {name}");
            let saved_state = store.credentials(&credentials_key)?.unwrap_or_default();
            if !saved_state.is_null() {
                context.run_code(&format!("page.context().setStorageState({saved_state})")).await?;
            }
            context.profile = Some(LoginProfile { credentials_key, saved_state });
        }
        Ok(context)
    }

    /// An error of kind `Unknown` means that the context is lost.
    pub async fn call_tool(&mut self, script: Option<&Call>, tool: &str, args: Value, store: &Store) -> Result<Output> {
        if let Some(address) = args["url"].as_str() {
            check_url(script, address)?;
        }
        self.restrict_navigation(script, tool).await?;
        let result = match tool {
            "screenshot" => self.screenshot(args).await,
            "browser_evaluate" => self.evaluate(args).await,
            _ => self.send(tool, args).await,
        };
        let is_lost = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unknown);
        if script.is_some() && !is_lost {
            self.clear_forbidden_tabs(script).await?;
        }
        if self.profile.is_some() {
            self.save_profile(store).await?;
        }
        result
    }

    /// Calls one of Playwright MCP's tools. It fails at once if the managed server exits.
    async fn send(&self, tool: &str, args: Value) -> Result<Output> {
        let server_exit = async {
            match &self.server {
                Some(server) => server.exit_reason.wait().await.clone(),
                None => std::future::pending().await,
            }
        };
        let result = tokio::select! {
            biased;
            reason = server_exit => Err(reason.with_kind(ErrorKind::Unknown)),
            result = self.client.call(tool, args) => result,
        };
        result.map_err(normalize_error)
    }

    /// Runs hubrun's JavaScript in the server process. Only JSON may be interpolated into `expression`.
    async fn run_code(&self, expression: &str) -> Result<Value> {
        let code = format!("async page => {expression}");
        let output = self.send("browser_run_code_unsafe", json!({ "code": code })).await?;
        Ok(parse_result(&output))
    }

    /// Stops a link, a form or a page's script from leaving the allowed origins. A redirect gets past this, and
    /// `clear_forbidden_tabs` catches it.
    async fn restrict_navigation(&mut self, script: Option<&Call>, tool: &str) -> Result<()> {
        let origins =
            script.map(|script| script.uses.browser.iter().map(|url| url.origin().ascii_serialization()).collect());
        if origins == self.allowed_origins || tool == "browser_handle_dialog" {
            return Ok(());
        }
        let code = format!(
            "{{ const origins = {}; await page.context().unrouteAll(); if (origins) {BLOCK_NAVIGATION_JS} }}",
            json!(origins)
        );
        self.run_code(&code).await?;
        self.allowed_origins = origins;
        // An agent or another script may have left a page open that this script must not see.
        if script.is_some() && tool != "browser_navigate" {
            self.clear_forbidden_tabs(script).await?;
        }
        Ok(())
    }

    /// Loads the blank page in each tab whose address the script may not visit, and fails if there was one.
    async fn clear_forbidden_tabs(&self, script: Option<&Call>) -> Result<()> {
        // The tabs cannot be listed while a dialog is open, but then nothing can be read or typed either.
        let Ok(addresses) = self.run_code("page.context().pages().map(tab => tab.url())").await else { return Ok(()) };
        let addresses = addresses.as_array().into_iter().flatten().filter_map(Value::as_str);
        let forbidden: Vec<_> = addresses
            .filter(|address| !address.starts_with("chrome-error:") && check_url(script, address).is_err())
            .collect();
        let Some(first_forbidden) = forbidden.first() else { return Ok(()) };
        let code = format!(
            "Promise.all(page.context().pages().filter(tab => {}.includes(tab.url()))\
             .map(tab => tab.goto('{BLANK_PAGE}').then(() => 0)))",
            json!(forbidden)
        );
        self.run_code(&code).await?;
        check_url(script, first_forbidden).map_err(|refusal| refusal.about("the page navigated away"))
    }

    async fn save_profile(&mut self, store: &Store) -> Result<()> {
        let state = self.run_code("page.context().storageState()").await.unwrap_or_default();
        if let Some(profile) = &mut self.profile
            && !state.is_null()
            && state != profile.saved_state
        {
            store.save_credentials(&profile.credentials_key, &state)?;
            profile.saved_state = state;
        }
        Ok(())
    }

    async fn evaluate(&self, args: Value) -> Result<Output> {
        let output = self.send("browser_evaluate", args).await?;
        Ok(Output { value: parse_result(&output), ..output })
    }

    async fn screenshot(&self, mut args: Value) -> Result<Output> {
        if let Some(url) = args.as_object_mut().and_then(|args| args.shift_remove("url")) {
            self.send("browser_navigate", json!({ "url": url })).await?;
        }
        let mut blocks = self.send("browser_take_screenshot", args).await?.content.unwrap_or_default();
        blocks.retain(|block| block["type"] == "image");
        let console = self.send("browser_console_messages", json!({ "level": "error" })).await?.text();
        blocks.push(json!({ "type": "text", "text": format!("Console errors: {}", console_errors(&console)) }));
        Ok(json!({ marker::CONTENT: blocks }).into())
    }

    /// Returns the size of the current page's JavaScript heap, or 0 if it cannot be measured.
    pub async fn js_heap_bytes(&self) -> usize {
        match self.evaluate(json!({ "function": "() => performance.memory.usedJSHeapSize" })).await {
            Ok(output) => output.value.as_u64().unwrap_or_default() as usize,
            Err(_) => 0,
        }
    }
}

fn check_url(script: Option<&Call>, address: &str) -> Result<()> {
    if address == BLANK_PAGE {
        return Ok(());
    }
    let url = match Url::parse(address) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        _ => return Err(Error::denied("the browser opens only addresses that begin with http:// or https://")),
    };
    let Some(script) = script else { return Ok(()) };
    if script.uses.browser.iter().any(|allowed| allowed.origin() == url.origin()) {
        return Ok(());
    }
    let origin = url.origin().ascii_serialization();
    Err(Uses::refusal(&script.file, "browser", &origin, &origin))
}

/// Strips Playwright's prefixes from an error, and makes its kind `Unknown` if the context is lost.
fn normalize_error(error: Error) -> Error {
    let is_lost = CONTEXT_LOST_MESSAGES.iter().any(|phrase| error.message().contains(phrase));
    let error = error.map_text(|text| text.trim_start_matches("### Error\n").trim_start_matches("Error: ").to_owned());
    if is_lost { error.with_kind(ErrorKind::Unknown) } else { error }
}

/// Returns the JSON value under the heading `### Result`, or null if there is none.
fn parse_result(output: &Output) -> Value {
    let text = output.text();
    let Some((_, section)) = text.split_once("### Result\n") else { return Value::Null };
    let mut values = serde_json::Deserializer::from_str(section).into_iter();
    values.next().and_then(Result::ok).unwrap_or_default()
}

/// Returns the messages in the output of `browser_console_messages`, from the first blank line to the next heading.
fn console_errors(console: &str) -> &str {
    let Some((_, rest)) = console.split_once("\n\n") else { return "none" };
    rest.split("\n### ").next().unwrap_or(rest).trim()
}
