//! The browser's tools. They are declared here, so that they can be listed before any browser runs, and so that
//! none of Playwright MCP's that run code on the host, or read or write its files, is ever offered.

use std::sync::Arc;

use async_trait::async_trait;

use super::Browser;
use crate::domain::{Call, Guard, Handler, HandlerEffect, Origin, Output, Scope, Source, Tool, Uses};
use crate::error::Result;
use crate::schema::Schema;
use crate::value::{Map, Value, json};

/// Each one's name, whether it only looks, its description and its parameters. A `?` marks one that is optional.
fn declared() -> Vec<(&'static str, bool, &'static str, Value)> {
    let of = |kind: &str, description: &str| json!({ "type": kind, "description": description });
    let (text, target) =
        (|about| of("string", about), of("string", "A ref from browser_snapshot, such as e12, or a CSS selector"));
    let element = text("What the element is, in words");
    let kinds = json!({ "type": "string", "enum": ["textbox", "checkbox", "radio", "combobox", "slider"] });
    let field = object(
        json!({ "target": target, "name": element, "type": kinds, "value": text("Its text, its option, or true or false") }),
    );
    vec![
        (
            "browser_navigate",
            true,
            "Open a page. Then read it with browser_snapshot.",
            json!({ "url": text("Its address") }),
        ),
        ("browser_navigate_back", true, "Go back one page.", json!({})),
        (
            "browser_snapshot",
            true,
            "Read the page as an outline, with a ref for each element.",
            json!({ "target?": target, "depth?": of("number", "How deep") }),
        ),
        (
            "browser_find",
            true,
            "Find text in the page's outline.",
            json!({ "text?": text("Plain text"), "regex?": text("Or a pattern") }),
        ),
        (
            "browser_click",
            false,
            "Click an element.",
            json!({ "target": target, "element?": element, "doubleClick?": of("boolean", "Twice"), "button?": { "type": "string", "enum": ["left", "right", "middle"] } }),
        ),
        ("browser_hover", true, "Move the pointer over an element.", json!({ "target": target, "element?": element })),
        (
            "browser_drag",
            false,
            "Drag one element onto another.",
            json!({ "startTarget": target, "endTarget": target }),
        ),
        (
            "browser_type",
            false,
            "Put text into a field.",
            json!({ "target": target, "element?": element, "text": text("The text"), "submit?": of("boolean", "Then press Enter"), "slowly?": of("boolean", "Key by key") }),
        ),
        (
            "browser_fill_form",
            false,
            "Fill in several fields.",
            json!({ "fields": { "type": "array", "items": field } }),
        ),
        (
            "browser_select_option",
            false,
            "Choose from a drop-down list.",
            json!({ "target": target, "element?": element, "values": { "type": "array", "items": text("An option") } }),
        ),
        ("browser_press_key", false, "Press a key.", json!({ "key": text("Such as Enter, ArrowDown or a") })),
        (
            "browser_handle_dialog",
            false,
            "Answer the page's dialog.",
            json!({ "accept": of("boolean", "Or dismiss it"), "promptText?": text("What to type") }),
        ),
        (
            "browser_evaluate",
            false,
            "Run JavaScript in the page, and get its value.",
            json!({ "function": text("() => ..., or element => ... with a target"), "target?": target, "element?": element }),
        ),
        (
            "browser_wait_for",
            true,
            "Wait for text to come or go, or for a time.",
            json!({ "text?": text("To come"), "textGone?": text("To go"), "time?": of("number", "Seconds") }),
        ),
        (
            "browser_tabs",
            true,
            "List, open, close or choose a tab.",
            json!({ "action": { "type": "string", "enum": ["list", "new", "close", "select"] }, "index?": of("number", "Which, from 0"), "url?": text("For a new one") }),
        ),
        (
            "browser_resize",
            true,
            "Set the window's size in pixels.",
            json!({ "width": of("number", "Width"), "height": of("number", "Height") }),
        ),
        (
            "browser_console_messages",
            true,
            "Read the page's console.",
            json!({ "level?": { "type": "string", "enum": ["error", "warning", "info", "debug"] } }),
        ),
        (
            "browser_network_requests",
            true,
            "List the page's requests.",
            json!({ "static?": of("boolean", "Images and scripts too"), "filter?": text("A pattern for the URL") }),
        ),
        (
            "browser_take_screenshot",
            true,
            "Get a picture of the page.",
            json!({ "target?": target, "fullPage?": of("boolean", "All of it") }),
        ),
        ("browser_close", true, "Close every tab, and forget the cookies.", json!({})),
        (
            "screenshot",
            true,
            "Get a picture of a page, with the errors in its console.",
            json!({ "url?": text("Open this first"), "target?": target, "fullPage?": of("boolean", "All of it") }),
        ),
    ]
}

fn object(fields: Value) -> Value {
    let fields = fields.as_object().cloned().unwrap_or_default();
    let required: Vec<_> = fields.keys().filter(|name| !name.ends_with('?')).cloned().collect();
    let properties: Map =
        fields.into_iter().map(|(name, schema)| (name.trim_end_matches('?').to_owned(), schema)).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

impl Browser {
    /// `guard` is that of the connector that stands in for the browser, if one does.
    pub fn tools(self: &Arc<Self>, guard: &Guard) -> impl Iterator<Item = Arc<Tool>> {
        let uses = Arc::new(Uses { inherit: true, ..Uses::default() });
        declared().into_iter().map(move |(name, only_looks, description, params)| {
            Arc::new(Tool {
                description: Some(description.to_owned()),
                params: Some(Schema::new(object(params))),
                uses: Some(uses.clone()),
                timeout: Some(self.settings.timeout.0),
                annotations: json!({ "readOnlyHint": only_looks, "openWorldHint": true }).as_object().cloned(),
                guard: guard.clone(),
                handler: Some(Arc::new(Action { browser: self.clone(), only_looks })),
                ..Tool::new(name.to_owned(), Scope::BuiltIn, Source::built_in("(built-in)"), Origin::Browser)
            })
        })
    }
}

struct Action {
    browser: Arc<Browser>,
    only_looks: bool,
}

#[async_trait]
impl Handler for Action {
    fn effect(&self, call: &Call) -> HandlerEffect {
        HandlerEffect::external_call(call, self.only_looks)
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        tokio::select! {
            result = self.browser.act(&call, &call.tool, args) => result,
            reason = call.stopped() => Err(reason),
        }
    }
}
