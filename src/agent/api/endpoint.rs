//! Where a model is served, and how a request to it is authenticated.

use reqwest::{Method, RequestBuilder};
use url::Url;

use crate::domain::{Environment, Model, Provider};
use crate::error::{Error, Result};
use crate::net;

const OPENAI_URL: &str = "https://api.openai.com/v1";
const ANTHROPIC_URL: &str = "https://api.anthropic.com";
const GEMINI_URL: &str = "https://generativelanguage.googleapis.com/v1beta/openai";
const OPENROUTER_URL: &str = "https://openrouter.ai/api/v1";
const BEARER: &str = "authorization";

pub struct Endpoint {
    pub model: Model,
    /// It includes the API's version, and has no trailing slash.
    pub base_url: String,
    /// The name of the header that carries the key, and the key.
    credential: Option<(&'static str, String)>,
}

/// How a provider is configured.
struct Variables {
    base_url: &'static str,
    default_url: Option<&'static str>,
    /// Each variable that may contain the key, with the header for it. The first that is set wins.
    keys: &'static [(&'static str, &'static str)],
}

impl Variables {
    fn of(provider: Provider) -> Option<Self> {
        let (base_url, default_url, keys): (_, _, &[_]) = match provider {
            Provider::OpenAi => ("OPENAI_BASE_URL", Some(OPENAI_URL), &[("OPENAI_API_KEY", BEARER)]),
            Provider::Anthropic => ("ANTHROPIC_BASE_URL", Some(ANTHROPIC_URL), &[("ANTHROPIC_API_KEY", "x-api-key")]),
            Provider::Azure => (
                "AZURE_OPENAI_ENDPOINT",
                None,
                &[("AZURE_OPENAI_API_KEY", "api-key"), ("AZURE_OPENAI_AD_TOKEN", BEARER)],
            ),
            Provider::Gemini => {
                ("GEMINI_BASE_URL", Some(GEMINI_URL), &[("GEMINI_API_KEY", BEARER), ("GOOGLE_API_KEY", BEARER)])
            }
            Provider::OpenRouter => ("OPENROUTER_BASE_URL", Some(OPENROUTER_URL), &[("OPENROUTER_API_KEY", BEARER)]),
            Provider::Ollama => ("OLLAMA_HOST", Some("127.0.0.1"), &[]),
            Provider::ClaudeLocal | Provider::CodexLocal => return None,
        };
        Some(Self { base_url, default_url, keys })
    }
}

impl Endpoint {
    /// A provider's own server needs a key. A server that the user has named may not.
    pub fn new(environment: &Environment, model: &Model) -> Result<Self> {
        let variables = Variables::of(model.provider)
            .ok_or_else(|| Error::invalid(format!("{model} is a program, and cannot be used here")))?;
        let credential = variables.keys.iter().find_map(|(name, header)| Some((*header, environment.setting(name)?)));
        let custom_url = model.base_url.clone().or_else(|| environment.setting(variables.base_url));
        let is_key_missing = credential.is_none() && (custom_url.is_none() || model.provider == Provider::Azure);
        if is_key_missing && let Some(name) = variables.keys.first().map(|(name, _)| name) {
            return Err(missing_key_error(model.provider, name));
        }
        let Some(url) = custom_url.as_deref().or(variables.default_url) else {
            return Err(Error::invalid(format!("{} is not set", variables.base_url)).hint("set it in .env"));
        };
        let base_url = with_version(model.provider, url.trim_end_matches('/'));
        if !Url::parse(&base_url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(Error::invalid(format!("{} is not a URL", variables.base_url))
                .hint("it must begin with http:// or https://"));
        }
        Ok(Self { model: model.clone(), base_url, credential })
    }

    pub fn request(&self, method: Method, route: &str) -> Result<RequestBuilder> {
        let mut request = net::client_for(&self.base_url, net::Compression::Off)?
            .request(method, format!("{}/{route}", self.base_url));
        if self.model.provider == Provider::Anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        Ok(match &self.credential {
            Some((BEARER, key)) => request.bearer_auth(key),
            Some((header, key)) => request.header(*header, key),
            None => request,
        })
    }

    /// Whether this is OpenAI's own server, or one of its regional ones.
    pub fn is_openai(&self) -> bool {
        let url = Url::parse(&self.base_url).ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        host == "api.openai.com" || host.ends_with(".api.openai.com")
    }

    pub fn is_anthropic(&self) -> bool {
        self.base_url.strip_suffix("/v1") == Some(ANTHROPIC_URL)
    }
}

fn missing_key_error(provider: Provider, variable: &str) -> Error {
    Error::invalid(format!("{variable} is not set")).hint(match provider {
        Provider::OpenAi => "set it in .env, or set OPENAI_BASE_URL to a server that needs none",
        _ => "set it in .env",
    })
}

/// Completes an address in the way that the provider's own clients do.
fn with_version(provider: Provider, url: &str) -> String {
    let origin = url.trim_end_matches("/v1");
    match provider {
        Provider::Anthropic => format!("{origin}/v1"),
        Provider::Azure => format!("{}/openai/v1", origin.trim_end_matches("/openai")),
        // `OLLAMA_HOST` may leave out the scheme and the port.
        Provider::Ollama if origin.contains("://") => format!("{origin}/v1"),
        Provider::Ollama => match origin.rsplit_once(':') {
            Some((_, port)) if port.parse::<u16>().is_ok() => format!("http://{origin}/v1"),
            _ => format!("http://{origin}:11434/v1"),
        },
        _ => url.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(name: &str, base_url: &str) -> Endpoint {
        let keys = Model::API_KEY_VARIABLES.map(|name| (name.to_owned(), "made-up".to_owned()));
        let environment = Environment { test_overrides: std::sync::Arc::new(keys.into()), ..Environment::default() };
        Endpoint::new(&environment, &Model { base_url: Some(base_url.into()), ..Model::parse(name).unwrap() }).unwrap()
    }

    #[test]
    fn an_address_may_be_written_with_or_without_its_version() {
        for (name, written, expected) in [
            ("azure/m", "https://desk.openai.azure.com/", "https://desk.openai.azure.com/openai/v1"),
            ("azure/m", "https://desk.openai.azure.com/openai/v1/", "https://desk.openai.azure.com/openai/v1"),
            ("anthropic/m", "https://api.anthropic.com/v1", "https://api.anthropic.com/v1"),
            ("ollama/m", "gpu", "http://gpu:11434/v1"),
            ("ollama/m", "gpu:80", "http://gpu:80/v1"),
        ] {
            assert_eq!(endpoint(name, written).base_url, expected);
        }
    }

    #[test]
    fn only_openais_own_hosts_are_openai() {
        for (url, expected) in
            [(OPENAI_URL, true), ("https://eu.api.openai.com/v1", true), ("https://api.openai.com.example/v1", false)]
        {
            assert_eq!(endpoint("openai/m", url).is_openai(), expected, "{url}");
        }
    }
}
