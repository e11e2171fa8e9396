//! The names, descriptions and parameters of the browser's tools.
//!
//! They are declared here so that they can be listed before any browser runs. It also ensures that Playwright MCP's
//! tools that run code on the host, or read or write its files, are never offered.

use crate::value::{Map, Value, json};

pub struct ToolSpec {
    pub name: &'static str,
    pub is_read_only: bool,
    pub description: &'static str,
    /// The schema of each parameter, by name. A name that ends in `?` is optional.
    params: Value,
}

impl ToolSpec {
    pub fn params_schema(&self) -> Value {
        object(&self.params)
    }
}

pub fn all() -> Vec<ToolSpec> {
    let target = string("A ref from browser_snapshot, such as e12, or a CSS selector");
    let element = string("What the element is, in words");
    let form_field = object(&json!({
        "target": target,
        "name": element,
        "type": one_of(&["textbox", "checkbox", "radio", "combobox", "slider"]),
        "value": string("Its text, its option, or true or false"),
    }));
    vec![
        ToolSpec {
            name: "browser_navigate",
            is_read_only: true,
            description: "Open a page. Then read it with browser_snapshot.",
            params: json!({ "url": string("Its address") }),
        },
        ToolSpec {
            name: "browser_navigate_back",
            is_read_only: true,
            description: "Go back one page.",
            params: json!({}),
        },
        ToolSpec {
            name: "browser_snapshot",
            is_read_only: true,
            description: "Read the page as an outline, with a ref for each element.",
            params: json!({ "target?": target, "depth?": number("How deep") }),
        },
        ToolSpec {
            name: "browser_find",
            is_read_only: true,
            description: "Find text in the page's outline.",
            params: json!({ "text?": string("Plain text"), "regex?": string("Or a pattern") }),
        },
        ToolSpec {
            name: "browser_click",
            is_read_only: false,
            description: "Click an element.",
            params: json!({
                "target": target,
                "element?": element,
                "doubleClick?": boolean("Twice"),
                "button?": one_of(&["left", "right", "middle"]),
            }),
        },
        ToolSpec {
            name: "browser_hover",
            is_read_only: true,
            description: "Move the pointer over an element.",
            params: json!({ "target": target, "element?": element }),
        },
        ToolSpec {
            name: "browser_drag",
            is_read_only: false,
            description: "Drag one element onto another.",
            params: json!({ "startTarget": target, "endTarget": target }),
        },
        ToolSpec {
            name: "browser_type",
            is_read_only: false,
            description: "Put text into a field.",
            params: json!({
                "target": target,
                "element?": element,
                "text": string("The text"),
                "submit?": boolean("Then press Enter"),
                "slowly?": boolean("Key by key"),
            }),
        },
        ToolSpec {
            name: "browser_fill_form",
            is_read_only: false,
            description: "Fill in several fields.",
            params: json!({ "fields": { "type": "array", "items": form_field } }),
        },
        ToolSpec {
            name: "browser_select_option",
            is_read_only: false,
            description: "Choose from a drop-down list.",
            params: json!({
                "target": target,
                "element?": element,
                "values": { "type": "array", "items": string("An option") },
            }),
        },
        ToolSpec {
            name: "browser_press_key",
            is_read_only: false,
            description: "Press a key.",
            params: json!({ "key": string("Such as Enter, ArrowDown or a") }),
        },
        ToolSpec {
            name: "browser_handle_dialog",
            is_read_only: false,
            description: "Answer the page's dialog.",
            params: json!({ "accept": boolean("Or dismiss it"), "promptText?": string("What to type") }),
        },
        ToolSpec {
            name: "browser_evaluate",
            is_read_only: false,
            description: "Run JavaScript in the page, and get its value.",
            params: json!({
                "function": string("() => ..., or element => ... with a target"),
                "target?": target,
                "element?": element,
            }),
        },
        ToolSpec {
            name: "browser_wait_for",
            is_read_only: true,
            description: "Wait for text to appear or disappear, or for a time.",
            params: json!({ "text?": string("To come"), "textGone?": string("To go"), "time?": number("Seconds") }),
        },
        ToolSpec {
            name: "browser_tabs",
            is_read_only: true,
            description: "List, open, close or choose a tab.",
            params: json!({
                "action": one_of(&["list", "new", "close", "select"]),
                "index?": number("Which, from 0"),
                "url?": string("For a new one"),
            }),
        },
        ToolSpec {
            name: "browser_resize",
            is_read_only: true,
            description: "Set the window's size in pixels.",
            params: json!({ "width": number("Width"), "height": number("Height") }),
        },
        ToolSpec {
            name: "browser_console_messages",
            is_read_only: true,
            description: "Read the page's console.",
            params: json!({ "level?": one_of(&["error", "warning", "info", "debug"]) }),
        },
        ToolSpec {
            name: "browser_network_requests",
            is_read_only: true,
            description: "List the page's requests.",
            params: json!({
                "static?": boolean("Images and scripts too"),
                "filter?": string("A pattern for the URL"),
            }),
        },
        ToolSpec {
            name: "browser_take_screenshot",
            is_read_only: true,
            description: "Get a picture of the page.",
            params: json!({ "target?": target, "fullPage?": boolean("All of it") }),
        },
        ToolSpec {
            name: "browser_close",
            is_read_only: true,
            description: "Close every tab, and forget the cookies.",
            params: json!({}),
        },
        ToolSpec {
            name: "screenshot",
            is_read_only: true,
            description: "Get a picture of a page, with the errors in its console.",
            params: json!({
                "url?": string("Open this first"),
                "target?": target,
                "fullPage?": boolean("All of it"),
            }),
        },
    ]
}

fn string(description: &str) -> Value {
    json!({ "type": "string", "description": description })
}

fn number(description: &str) -> Value {
    json!({ "type": "number", "description": description })
}

fn boolean(description: &str) -> Value {
    json!({ "type": "boolean", "description": description })
}

fn one_of(choices: &[&str]) -> Value {
    json!({ "type": "string", "enum": choices })
}

fn object(fields: &Value) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for (name, schema) in fields.as_object().into_iter().flatten() {
        if !name.ends_with('?') {
            required.push(name);
        }
        properties.insert(name.trim_end_matches('?').to_owned(), schema.clone());
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
