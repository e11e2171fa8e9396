//! Checks whether a model can be used, without sending it a prompt.

use std::io;
use std::time::Duration;

use reqwest::{Method, RequestBuilder};

use super::api::Endpoint;
use super::api::http;
use super::local::process;
use crate::domain::{Environment, Model, Provider};
use crate::error::{Error, Result, root_cause};
use crate::process::child;
use crate::value::Value;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Fails if the model cannot be used. Returns a warning if its server answers, but not as a provider would.
pub async fn probe(environment: &Environment, model: &Model) -> Result<Option<Error>> {
    match model.provider {
        Provider::ClaudeLocal => probe_program("claude"),
        Provider::CodexLocal => probe_program("codex"),
        _ => probe_server(Endpoint::new(environment, model)?.request(Method::GET, "models")?).await,
    }
}

fn probe_program(name: &str) -> Result<Option<Error>> {
    match child::find_on_path(name) {
        Some(_) => Ok(None),
        None => Err(process::spawn_failure(name, &io::ErrorKind::NotFound.into()).error),
    }
}

async fn probe_server(list_models: RequestBuilder) -> Result<Option<Error>> {
    let response = list_models.timeout(PROBE_TIMEOUT).send().await.map_err(|error| {
        let origin = http::request_origin(&error);
        Error::failed(format!("{origin} cannot be reached: {}", root_cause(&error.without_url())))
            .hint("start its server, or correct its address in .env")
    })?;
    let status = response.status();
    if http::is_auth_failure(status) {
        return Err(Error::failed("its provider rejects the API key").hint("check its API key in .env"));
    }
    if response.json::<Value>().await.is_ok_and(|body| body["data"].is_array()) {
        return Ok(None);
    }
    let warning = Error::failed(format!("its server answers {} and lists no models", status.as_u16()))
        .hint("some compatible servers do not list their models; if `ask` fails, check its base URL in .env");
    Ok(Some(warning))
}
