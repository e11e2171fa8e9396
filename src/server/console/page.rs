//! Rendering templates and error pages. Templates escape every value for HTML.

use std::sync::LazyLock;

use axum::Extension;
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use minijinja::Environment;
use minijinja::value::Serde;

use super::filters;
use crate::error::{Error, ErrorKind};
use crate::server::errors::status_of;
use crate::value::{Value, json};

pub type PageResult = Result<Response, ErrorPage>;

/// Programs ask for these, and expect no page.
const PROGRAM_PATHS: [&str; 5] = ["/webhooks/", "/api/", "/.well-known/", "/oauth/", "/hooks/"];

macro_rules! pages {
    ($($name:ident)+) => {
        [$((concat!(stringify!($name), ".html"), include_str!(concat!("pages/", stringify!($name), ".html")))),+]
    };
}

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let pages = pages! {
        layout parts values approval_card message login signed_out consent overview tools tool tool_fields runs run schedules
        approvals approval audit audit_row people person source chat connectors connector connector_parts
    };
    for (name, text) in pages {
        templates.add_template(name, text).expect("the template is valid");
    }
    filters::register(&mut templates);
    templates
});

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

pub async fn not_found(uri: Uri) -> Response {
    if PROGRAM_PATHS.iter().any(|path| uri.path().starts_with(path)) {
        return StatusCode::NOT_FOUND.into_response();
    }
    ErrorPage::not_found(Error::invalid("there is no page at this address")).into_response()
}

/// For someone who is signed in, the middleware renders it again inside the layout.
#[derive(Clone)]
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

    /// What does not exist and what is hidden get the same page.
    pub fn no_such(kind: &str, name: &str) -> Self {
        Self::not_found(Error::denied(format!("there is no {kind} {name:.100}")))
    }

    pub fn title(&self) -> &'static str {
        match self.status {
            StatusCode::FORBIDDEN => "Refused",
            StatusCode::NOT_FOUND => "Not found",
            _ => "That did not work",
        }
    }
}

impl From<Error> for ErrorPage {
    fn from(error: Error) -> Self {
        Self { status: status_of(&error), error }
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let values = json!({ "title": self.title(), "text": self.error.message(), "hints": self.error.hints() });
        let page = render(self.status, "message", &values);
        (Extension(self), page).into_response()
    }
}
