//! Templates. Whatever is put into one is escaped.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use minijinja::Environment;
use minijinja::value::Serde;

use crate::error::{Error, ErrorKind};
use crate::server::errors::status_of;
use crate::value::{Value, json};

pub type PageResult = Result<Response, ErrorPage>;

macro_rules! pages {
    ($($name:literal),+) => { [$((concat!($name, ".html"), include_str!(concat!("pages/", $name, ".html")))),+] };
}

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let all = pages![
        "layout",
        "parts",
        "message",
        "login",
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
    all.into_iter().for_each(|(name, text)| templates.add_template(name, text).expect("the template is valid"));
    templates.add_filter("shown", |value: minijinja::Value| shown(&json!(value)));
    templates
});

/// Text as it is, and any other value as JSON. Characters that would reorder what stands beside them are spelt out.
fn shown(value: &Value) -> String {
    crate::value::escape_control_chars(&value.as_str().map_or_else(|| format!("{value:#}"), String::from)).into_owned()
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

pub struct ErrorPage(pub StatusCode, pub Error);

impl ErrorPage {
    pub fn not_found(error: Error) -> Self {
        Self(
            if error.kind() == ErrorKind::Failed { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::NOT_FOUND },
            error,
        )
    }
}

impl From<Error> for ErrorPage {
    fn from(error: Error) -> Self {
        Self(status_of(&error), error)
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let title = match self.0 {
            StatusCode::UNAUTHORIZED => "Sign in",
            StatusCode::FORBIDDEN => "Refused",
            StatusCode::NOT_FOUND => "Not found",
            _ => "That did not work",
        };
        let is_signed_out = self.0 == StatusCode::UNAUTHORIZED;
        render(
            self.0,
            "message",
            &json!({ "title": title, "text": self.1.message(), "hints": self.1.hints(), "is_signed_out": is_signed_out }),
        )
    }
}
