//! The forms that people post, and the filters that they put in an address.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Form;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

use super::page::ErrorPage;
use super::submission::Submission;
use super::user::ConsoleUser;
use crate::error::Error;
use crate::server::ServerState;
use crate::value::{Value, digest, json};

/// A form that one of this user's own pages posted, as its CSRF token shows.
pub struct PostedForm(pub ConsoleUser, pub FormFields);

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct FormFields(pub BTreeMap<String, String>);

impl FormFields {
    /// The field's text, untrimmed. A missing field is empty.
    pub fn raw(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn get(&self, name: &str) -> &str {
        self.raw(name).trim()
    }

    pub fn optional(&self, name: &str) -> Option<String> {
        Some(self.get(name)).filter(|text| !text.is_empty()).map(String::from)
    }

    /// Returns the fields that are filled in, except those in `names`.
    pub fn without(&self, names: &[&str]) -> Self {
        let is_kept = |(name, value): &(String, String)| !names.contains(&name.as_str()) && !value.is_empty();
        Self(self.0.clone().into_iter().filter(is_kept).collect())
    }
}

/// What is wrong with a form, and the field beside which to say so.
pub struct FormError {
    pub error: Error,
    pub field: Option<&'static str>,
}

impl FormError {
    pub fn new(field: &'static str, message: impl Into<String>) -> Self {
        Self::of(field, Error::invalid(message))
    }

    pub fn of(field: &'static str, error: Error) -> Self {
        Self { error, field: Some(field) }
    }

    /// For a filter, whose page shows the error itself.
    pub fn to_json(&self) -> Value {
        json!({ "field": self.field, "text": self.error.message(), "hints": self.error.hints() })
    }
}

impl From<Error> for FormError {
    fn from(error: Error) -> Self {
        Self { error, field: None }
    }
}

impl FromRequest<Arc<ServerState>> for PostedForm {
    type Rejection = Response;

    async fn from_request(request: Request, server: &Arc<ServerState>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        ConsoleUser::from_request_parts(&mut parts, server).await?;
        let form = Form::<FormFields>::from_request(Request::from_parts(parts.clone(), body), server).await;
        // The session may have ended while the body was on its way.
        let user = ConsoleUser::from_request_parts(&mut parts, server).await?;
        // Comparing digests keeps the comparison's timing from revealing the token.
        let has_csrf_token = |fields: &FormFields| digest([fields.get("csrf")]) == digest([user.csrf_token()]);
        let fields = match form {
            Ok(Form(fields)) if has_csrf_token(&fields) => fields,
            Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                let error = Error::invalid("this form is too large, so nothing was done")
                    .hint("the hub's `limits.request` sets the limit");
                return Err(ErrorPage { status: rejection.status(), error }.into_response());
            }
            _ => {
                let error = Error::denied("this form did not come from the console").hint("reload the page");
                return Err(ErrorPage::from(error).into_response());
            }
        };
        if let Some(submission) = parts.extensions.get::<Submission>().filter(|_| !fields.get("once").is_empty()) {
            // The session's id is stored nowhere, so nobody can test guesses of a secret field against this hash.
            submission.claim(&user, &digest([&user.session_id, parts.uri.path(), &json!(fields).to_string()])).await?;
        }
        Ok(Self(user, fields))
    }
}
