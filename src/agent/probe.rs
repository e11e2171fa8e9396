//! Whether a model can be used, found out without asking it anything.

use std::time::Duration;

use super::anthropic::Messages;
use super::{Endpoint, program};
use crate::domain::{Environment, Model, Provider};
use crate::error::{Error, Result, root_cause};
use crate::process::child;
use crate::value::Value;

const PATIENCE: Duration = Duration::from_secs(5);

/// Gives a doubt, if it answers but not as a provider would.
pub async fn probe(environment: &Environment, model: Model) -> Result<Option<Error>> {
    let installed = |name| {
        child::find(name).map(|_| None).ok_or_else(|| program::not_started(name, &std::io::ErrorKind::NotFound.into()))
    };
    let request = match model.provider {
        Provider::ClaudeLocal => return installed("claude"),
        Provider::CodexLocal => return installed("codex"),
        Provider::Anthropic => Messages::new(environment, model)?.list_models()?,
        Provider::OpenAi | Provider::Ollama => Endpoint::new(environment, model)?.list_models()?,
    };
    match request.timeout(PATIENCE).send().await {
        Ok(reply) if matches!(reply.status().as_u16(), 401 | 403) => {
            Err(Error::failed("its provider refuses the key").hint("check its API key in .env"))
        }
        Ok(reply) => {
            let doubt = Error::failed(format!("its server answers {} and lists no models", reply.status().as_u16()));
            let lists = reply.json::<Value>().await.is_ok_and(|listed| listed["data"].is_array());
            Ok((!lists).then(|| doubt.hint("a compatible server need not; if `ask` fails, check its base URL in .env")))
        }
        Err(error) => {
            let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
            Err(Error::failed(format!("{origin} cannot be reached: {}", root_cause(&error.without_url())))
                .hint("start its server, or correct its address in .env"))
        }
    }
}
