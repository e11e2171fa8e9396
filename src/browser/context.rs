//! One owner's tabs and cookies: a session with Playwright MCP, and the bounds on where it goes.

use std::sync::Arc;

use url::Url;

use super::playwright::Playwright;
use crate::connector::Client;
use crate::domain::{Call, Output, Uses};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Store;
use crate::value::{Value, json};

const BLANK: &str = "about:blank";

pub struct Context {
    client: Client,
    server: Option<Arc<Playwright>>,
    /// The name of its stored login, and that login as it was last stored.
    profile: Option<(String, Value)>,
    /// The origins that its pages may go to just now. With none, they may go anywhere.
    fence: Option<Vec<String>>,
}

/// The JSON under `### Result`.
fn result_of(output: &Output) -> Value {
    let text = output.text();
    let result = text.split_once("### Result\n").map_or("", |(_, rest)| rest);
    serde_json::Deserializer::from_str(result).into_iter().next().and_then(Result::ok).unwrap_or_default()
}

fn permit(script: Option<&Call>, address: &str) -> Result<()> {
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    match (url, script) {
        _ if address == BLANK => Ok(()),
        (None, _) => Err(Error::denied("the browser opens only addresses that begin with http:// or https://")),
        (Some(url), Some(script)) if script.uses.browser.iter().all(|allowed| allowed.origin() != url.origin()) => {
            let origin = url.origin().ascii_serialization();
            Err(Uses::refusal(&script.file, "browser", &origin, &origin))
        }
        _ => Ok(()),
    }
}

impl Context {
    pub async fn open(
        client: Client,
        server: Option<Arc<Playwright>>,
        profile: Option<String>,
        store: &Store,
    ) -> Result<Self> {
        let mut context = Self { client, server, profile: None, fence: None };
        if let Some(name) = profile.map(|name| format!("browser profile {name}")) {
            let login = store.credentials(&name)?.unwrap_or_default();
            if !login.is_null() {
                context.run(&format!("page.context().setStorageState({login})")).await?;
            }
            context.profile = Some((name, login));
        }
        Ok(context)
    }

    /// `script` is the one whose `uses.browser` bounds it. An error of the kind `Unknown` says that the context is lost.
    pub async fn act(&mut self, script: Option<&Call>, tool: &str, args: Value, store: &Store) -> Result<Output> {
        args["url"].as_str().map_or(Ok(()), |address| permit(script, address))?;
        self.set_fence(script, tool).await?;
        let result = match tool {
            "screenshot" => self.screenshot(args).await,
            "browser_evaluate" => {
                self.send(tool, args).await.map(|output| Output { value: result_of(&output), ..output })
            }
            _ => self.send(tool, args).await,
        };
        if script.is_some() && result.as_ref().err().is_none_or(|error| error.kind() != ErrorKind::Unknown) {
            self.check_tabs(script).await?;
        }
        if self.profile.is_some() {
            self.keep_login(store).await?;
        }
        result
    }

    async fn send(&self, tool: &str, args: Value) -> Result<Output> {
        let ended = async {
            match &self.server {
                Some(server) => server.end.wait().await.clone(),
                None => std::future::pending().await,
            }
        };
        let result = tokio::select! {
            biased;
            why = ended => Err(why.with_kind(ErrorKind::Unknown)),
            result = self.client.call(tool, args) => result,
        };
        result.map_err(|error| {
            let is_lost =
                ["has been closed", "crashed", "has disconnected"].iter().any(|words| error.message().contains(words));
            let error =
                error.map_text(|text| text.trim_start_matches("### Error\n").trim_start_matches("Error: ").to_owned());
            if is_lost { error.with_kind(ErrorKind::Unknown) } else { error }
        })
    }

    /// Runs the hub's own code in the server. Only JSON is ever put into it.
    async fn run(&self, expression: &str) -> Result<Value> {
        self.send("browser_run_code_unsafe", json!({ "code": format!("async page => {expression}") }))
            .await
            .map(|output| result_of(&output))
    }

    /// Stops a link, a form or a page's script from leaving. A redirect gets past this, and `check_tabs` catches it.
    async fn set_fence(&mut self, script: Option<&Call>, tool: &str) -> Result<()> {
        let origins =
            script.map(|script| script.uses.browser.iter().map(|url| url.origin().ascii_serialization()).collect());
        if origins == self.fence || tool == "browser_handle_dialog" {
            return Ok(());
        }
        let route = "await page.context().route(() => true, route => {
            const request = route.request(), url = request.url() + '/';
            const leaves = request.isNavigationRequest() && !origins.some(origin => url.startsWith(origin + '/'));
            return leaves ? route.abort('aborted') : route.fallback();
        })";
        self.run(&format!(
            "{{ const origins = {}; await page.context().unrouteAll(); if (origins) {route} }}",
            json!(origins)
        ))
        .await?;
        self.fence = origins;
        // An agent or another script may have left a page open that this one must not see.
        if script.is_some() && tool != "browser_navigate" { self.check_tabs(script).await } else { Ok(()) }
    }

    /// Empties each tab that is where the script may not go.
    async fn check_tabs(&self, script: Option<&Call>) -> Result<()> {
        // While a dialog is open nothing can be asked, and nothing can be read or typed either.
        let Ok(addresses) = self.run("page.context().pages().map(tab => tab.url())").await else { return Ok(()) };
        let addresses = addresses.as_array().into_iter().flatten().filter_map(Value::as_str);
        let strays: Vec<_> = addresses
            .filter(|address| !address.starts_with("chrome-error:") && permit(script, address).is_err())
            .collect();
        let Some(first) = strays.first() else { return Ok(()) };
        self.run(&format!("Promise.all(page.context().pages().filter(tab => {}.includes(tab.url())).map(tab => tab.goto('{BLANK}').then(() => 0)))", json!(strays))).await?;
        permit(script, first).map_err(|refusal| refusal.about("the page went elsewhere"))
    }

    async fn keep_login(&mut self, store: &Store) -> Result<()> {
        let now = self.run("page.context().storageState()").await.unwrap_or_default();
        match &mut self.profile {
            Some((name, stored)) if !now.is_null() && now != *stored => {
                store.save_credentials(name, &now).map(|()| *stored = now)
            }
            _ => Ok(()),
        }
    }

    async fn screenshot(&self, mut args: Value) -> Result<Output> {
        if let Some(url) = args.as_object_mut().and_then(|args| args.shift_remove("url")) {
            self.send("browser_navigate", json!({ "url": url })).await?;
        }
        let mut blocks = self.send("browser_take_screenshot", args).await?.content.unwrap_or_default();
        blocks.retain(|block| block["type"] == "image");
        let console = self.send("browser_console_messages", json!({ "level": "error" })).await?.text();
        let errors =
            console.split_once("\n\n").map_or("none", |(_, errors)| errors.split("\n### ").next().unwrap_or(errors));
        blocks.push(json!({ "type": "text", "text": format!("Console errors: {}", errors.trim()) }));
        Ok(json!({ crate::value::marker::CONTENT: blocks }).into())
    }

    /// The bytes that the current page's scripts hold.
    pub async fn heap(&self) -> usize {
        let measure =
            self.send("browser_evaluate", json!({ "function": "() => performance.memory.usedJSHeapSize" })).await;
        measure.ok().and_then(|output| result_of(&output).as_u64()).unwrap_or_default() as usize
    }
}
