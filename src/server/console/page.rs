//! Rendering templates and error pages. Templates escape every value for HTML.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use minijinja::Environment;
use minijinja::value::Serde;

use crate::error::{Error, ErrorKind};
use crate::server::errors::status_of;
use crate::value::{Value, escape_control_chars, json};

pub type PageResult = Result<Response, ErrorPage>;

macro_rules! pages {
    ($($name:literal),+) => { [$((concat!($name, ".html"), include_str!(concat!("pages/", $name, ".html")))),+] };
}

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let pages = pages![
        "layout",
        "parts",
        "message",
        "login",
        "signed_out",
        "consent",
        "overview",
        "tools",
        "tool",
        "runs",
        "run",
        "approvals",
        "audit",
        "people",
        "chat",
        "connectors"
    ];
    for (name, text) in pages {
        templates.add_template(name, text).expect("the template is valid");
    }
    templates.add_filter("shown", |value: minijinja::Value| display_value(&json!(value)));
    templates
});

/// Shows text as it is, and any other value as JSON. Control characters are escaped, since some reorder nearby text.
fn display_value(value: &Value) -> String {
    let text = match value {
        Value::String(text) => text.clone(),
        other => format!("{other:#}"),
    };
    escape_control_chars(&text).into_owned()
}

pub fn render(status: StatusCode, name: &str, values: &Value) -> Response {
    match TEMPLATES.get_template(&format!("{name}.html")).and_then(|template| template.render(Serde(values))) {
        Ok(page) => (status, Html(page)).into_response(),
        Err(error) => {
            tracing::error!("the page \"{name}\" cannot be shown: {error}");
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
    }
}

pub fn refusal(error: Error) -> Response {
    ErrorPage::from(error).into_response()
}

pub struct ErrorPage {
    pub status: StatusCode,
    pub error: Error,
}

impl ErrorPage {
    /// Answers a failed lookup with 404, unless it was the database that failed.
    pub fn not_found(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Failed => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::NOT_FOUND,
        };
        Self { status, error }
    }
}

impl From<Error> for ErrorPage {
    fn from(error: Error) -> Self {
        Self { status: status_of(&error), error }
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let title = match self.status {
            StatusCode::FORBIDDEN => "Refused",
            StatusCode::NOT_FOUND => "Not found",
            _ => "That did not work",
        };
        let values = json!({
            "title": title,
            "text": self.error.message(),
            "hints": self.error.hints(),
        });
        render(self.status, "message", &values)
    }
}
