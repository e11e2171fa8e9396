//! One HTTP request, and how a redirect changes it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use url::Url;

use crate::error::{Context, Error, Result};

/// Every character but the unreserved ones of RFC 3986.
pub const PERCENT_ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone)]
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Vec<u8>>,
}

impl HttpRequest {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), body: None }
    }

    pub fn set_body(&mut self, content_type: &str, body: impl Into<Vec<u8>>) -> Result<()> {
        self.body = Some(body.into());
        self.set_header(CONTENT_TYPE.as_str(), [content_type])
    }

    /// Replaces a header. It is sent once for each of `values`.
    pub fn set_header(&mut self, name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let invalid_header = || format!("the header {name:?} cannot be sent");
        let name = HeaderName::try_from(name).context(invalid_header)?;
        // A different Host would reach a different site at the same address.
        if name == "host" {
            return Err(Error::denied("the Host header comes from the URL, and cannot be set"));
        }
        self.headers.remove(&name);
        for value in values {
            let value = HeaderValue::try_from(value.as_ref()).context(invalid_header)?;
            self.headers.try_append(&name, value).context(invalid_header)?;
        }
        Ok(())
    }

    /// Turns this into the request that follows a redirect to `target`.
    pub(super) fn redirect(&mut self, status: StatusCode, target: Url) {
        let becomes_get = match status {
            StatusCode::SEE_OTHER => self.method != Method::HEAD,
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
