//! The outcome of a form, which the session's next page shows once, and errors in words that suit a page.

use std::time::Duration;

use axum::Extension;
use axum::response::{IntoResponse, Redirect};

use super::filters::path_segment;
use super::form::{FormError, FormFields};
use super::page::PageResult;
use super::submission::NothingDone;
use super::user::ConsoleUser;
use crate::error::{Error, Result};
use crate::value::{Value, json};

const NOTICE_LIFETIME: Duration = Duration::from_secs(900);
/// What is not filled in again after an error.
const UNKEPT_FIELDS: [&str; 4] = ["csrf", "once", "api_key", "value"];

impl ConsoleUser {
    fn notice_key(&self) -> String {
        format!("notice {}", self.session_id)
    }

    pub fn take_notice(&self) -> Result<Option<Value>> {
        self.hub.store().take_transient(&self.notice_key())
    }

    pub fn set_notice(&self, notice: Value) -> Result<()> {
        self.hub.store().set_transient(
            &self.notice_key(),
            self.hub.mask_for(&self.caller).value(notice),
            NOTICE_LIFETIME,
        )
    }

    /// Answers a form with a redirect to `path`. A success is a text, or has `text` and a `code` to copy.
    pub fn redirect_with_notice(
        &self,
        path: &str,
        form: &FormFields,
        outcome: Result<Value, impl Into<FormError>>,
    ) -> PageResult {
        let nothing_done = outcome.is_err().then_some(Extension(NothingDone));
        self.set_notice(match outcome.map_err(Into::into) {
            Ok(Value::String(text)) => json!({ "text": text }),
            Ok(notice) => notice,
            Err(FormError { error, field }) => {
                let mut notice = self.explain(&error);
                notice["failed"] = true.into();
                notice["field"] = field.into();
                notice["typed"] = json!(form.without(&UNKEPT_FIELDS));
                notice
            }
        })?;
        Ok((nothing_done, Redirect::to(path)).into_response())
    }

    /// Returns an error's `text`, `hints` and `links`. A hint with a shell command becomes a link, or is left out.
    pub fn explain(&self, error: &Error) -> Value {
        let (commands, plain): (Vec<_>, Vec<_>) = error.hints().iter().partition(|hint| is_for_shell(hint));
        let mut hints: Vec<_> = plain.into_iter().cloned().collect();
        let mut links = Vec::new();
        for command in commands.iter().filter_map(|hint| hint.split_once("`hubrun ")?.1.split('`').next()) {
            match command.split(' ').collect::<Vec<_>>()[..] {
                ["grant", name, _] if self.permissions().is_admin() => {
                    links.push(json!({ "text": format!("Open {name}'s permissions"), "href": format!("/people/{}", path_segment(name)) }));
                }
                ["grant", _, permission] => hints.push(format!("an admin can grant `{permission}`")),
                ["runs", _, id, ..] => {
                    links.push(json!({ "text": "Open the run", "href": format!("/runs/{}", path_segment(id)) }))
                }
                ["connect", ..] => links.push(json!({ "text": "Open Connectors", "href": "/connectors" })),
                _ => {}
            }
        }
        links.dedup();
        json!({ "text": error.message(), "place": error.location().map(ToString::to_string), "hints": hints, "links": links })
    }
}

fn is_for_shell(hint: &str) -> bool {
    hint.contains("`hubrun ") || hint.contains("`--")
}
