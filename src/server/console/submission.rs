//! Each form is acted on once. It has a random `once` field, and a repeat with the same fields gets the first answer.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Redirect, Response};

use super::page::ErrorPage;
use super::user::ConsoleUser;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::value::{self, json};

const ANSWER_LIFETIME: Duration = Duration::from_secs(3600);
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// The key that a request has claimed, if any.
#[derive(Clone, Default)]
pub struct Submission(Arc<OnceLock<String>>);

/// Marks the response to a form that changed nothing, so that the same form may be sent again.
#[derive(Clone)]
pub struct NothingDone;

impl Submission {
    /// For a repeat, the error is its response.
    pub async fn claim(&self, user: &ConsoleUser, hash: &str) -> Result<(), Response> {
        let key = format!("form:{hash}");
        match answer_if_repeated(user, &key).await {
            Ok(None) => {
                self.0.get_or_init(|| key);
                Ok(())
            }
            Ok(Some(answer)) => Err(answer),
            Err(error) => Err(ErrorPage::from(error).into_response()),
        }
    }

    pub fn finish(&self, store: &Store, response: &Response) -> Result<()> {
        let Some(key) = self.0.get() else { return Ok(()) };
        if response.extensions().get::<NothingDone>().is_some() || response.status().is_client_error() {
            return store.release_submission(key);
        }
        let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
        store.set_transient(key, location.unwrap_or("/").into(), ANSWER_LIFETIME)?;
        store.finish_submission(key)
    }
}

async fn answer_if_repeated(user: &ConsoleUser, key: &str) -> Result<Option<Response>> {
    let store = user.hub.store();
    let began = Instant::now();
    while !store.claim_submission(key)? {
        if store.is_submission_finished(key)? {
            // On SQLite, a restart forgets where the first answer led.
            let location = store.transient(key)?.unwrap_or_else(|| user.previous_page("/").into());
            // The browser may have dropped the first answer, whose notice then still waits.
            let notice = user
                .take_notice()?
                .unwrap_or_else(|| json!({ "text": "That was already done, and was not repeated." }));
            user.set_notice(notice)?;
            return Ok(Some(Redirect::to(&value::text(&location)).into_response()));
        }
        if began.elapsed() > FIRST_ANSWER_TIMEOUT {
            return Err(Error::failed("this form was already sent, and it is not known yet how that ended")
                .hint("the Audit page shows what was done"));
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
    Ok(None)
}
