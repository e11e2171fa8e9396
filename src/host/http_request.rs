//! One HTTP request of a script: how it is built from the script's options, and how a redirect changes it.

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use url::Url;

use super::encoding;
use crate::error::{Context, Error, Result};
use crate::value::{self, Bytes, HumanDuration, Map, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
pub struct HttpOptions {
    pub query: Map,
    pub headers: Map,
    pub json: Option<Value>,
    pub form: Option<Map>,
    pub body: Option<Bytes>,
    pub timeout: Option<HumanDuration>,
    pub retries: u32,
    pub read_only: bool,
}

#[derive(Clone)]
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Vec<u8>>,
}

impl HttpRequest {
    pub fn new(method: Method, url: &str, options: HttpOptions) -> Result<Self> {
        let mut url = Url::parse(url).context(|| format!("{url:?} is not a URL"))?;
        let pairs = encoding::query_pairs(&options.query);
        if !pairs.is_empty() {
            url.query_pairs_mut().extend_pairs(pairs);
        }

        let mut request = Self { method, url, headers: HeaderMap::new(), body: None };
        match (options.json, options.form, options.body) {
            (None, None, body) => request.body = body.map(|body| body.0),
            (Some(json), None, None) => request.set_body("application/json", json.to_string()),
            (None, Some(form), None) => {
                request.set_body("application/x-www-form-urlencoded", encoding::query_string(&form));
            }
            _ => return Err(Error::failed("a request takes only one of `json`, `form` and `body`")),
        }
        for (name, value) in options.headers.iter().filter(|(_, value)| !value.is_null()) {
            request.set_header(name, value)?;
        }
        Ok(request)
    }

    fn set_body(&mut self, content_type: &'static str, body: String) {
        self.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        self.body = Some(body.into_bytes());
    }

    fn set_header(&mut self, name: &str, value: &Value) -> Result<()> {
        let invalid_header = || format!("the header {name:?} cannot be sent");
        let name = HeaderName::try_from(name).context(invalid_header)?;
        let value = HeaderValue::try_from(&*value::text(value)).context(invalid_header)?;
        // A different Host would reach a different site at the same address.
        if name == "host" {
            return Err(Error::denied("the Host header comes from the URL, and cannot be set"));
        }
        self.headers.try_insert(name, value).context(invalid_header)?;
        Ok(())
    }

    /// Turns this into the request that follows a redirect to `target`.
    pub fn redirect(&mut self, status: StatusCode, target: Url) {
        let becomes_get = match status {
            StatusCode::SEE_OTHER => true,
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => self.method == Method::POST,
            _ => false,
        };
        if becomes_get {
            self.method = Method::GET;
            self.body = None;
            self.headers.remove(CONTENT_TYPE);
        }
        // Headers may contain credentials, so another origin gets only the content type.
        if target.origin() != self.url.origin() {
            let content_type = self.headers.remove(CONTENT_TYPE);
            self.headers.clear();
            if let Some(content_type) = content_type {
                self.headers.insert(CONTENT_TYPE, content_type);
            }
        }
        self.url = target;
    }
}
