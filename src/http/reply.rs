//! A response whose body has been read.

use std::borrow::Cow;

use encoding_rs::Encoding;
use mime_guess::Mime;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName};
use reqwest::{Response, StatusCode};

use crate::budget::Budget;
use crate::domain::Limits;
use crate::error::{Context, Result};
use crate::value::{self, Map, Value};

#[derive(Default)]
pub struct HttpReply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl HttpReply {
    /// The client decompresses as it reads, so the limit applies to the size after that.
    pub(super) async fn read(mut response: Response, limits: &Limits) -> Result<Self> {
        let mut body = Vec::new();
        while let Some(chunk) =
            response.chunk().await.context(|| "the response is incomplete, or not compressed as it says")?
        {
            body.extend_from_slice(&chunk);
            if body.len() > limits.result.0 {
                return Err(limits.too_large("the reply"));
            }
        }
        Ok(Self { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
    }

    pub fn content_type(&self) -> Option<Mime> {
        self.headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()
    }

    /// Returns the body in its declared charset, or else as UTF-8. Only a textual type may have invalid bytes, since
    /// some servers declare a charset for every file.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        let mime = self.content_type();
        let declared =
            mime.as_ref().and_then(|mime| Encoding::for_label(mime.get_param("charset")?.as_str().as_bytes()));
        let (text, _, has_errors) = declared.unwrap_or(encoding_rs::UTF_8).decode(&self.body);
        let is_textual = |mime: Mime| {
            mime.type_() == "text" || matches!(mime.suffix().unwrap_or(mime.subtype()).as_str(), "json" | "xml")
        };
        (!has_errors || (declared.is_some() && mime.is_some_and(is_textual))).then_some(text)
    }

    /// Returns `None` if the body is not JSON. JSON that is valid UTF-8 is read as that, whatever is declared.
    pub fn json(&self, budget: &Budget) -> Result<Option<Value>> {
        let utf8 = str::from_utf8(&self.body).ok().filter(|text| !text.contains('\0'));
        let Some(text) = utf8.map(Cow::from).or_else(|| self.text()) else { return Ok(None) };
        let text = value::clean_json(&text);
        budget.ensure_json_fits(text.as_bytes())?;
        Ok(serde_json::from_str(&text).ok())
    }

    /// Returns the headers by their lower-case names. A repeated one's values are joined with commas.
    pub fn joined_headers(&self) -> Map {
        self.headers.keys().map(|name| (name.to_string(), self.header_values(name).join(", ").into())).collect()
    }

    pub fn header_values(&self, name: &HeaderName) -> Vec<Cow<'_, str>> {
        self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect()
    }
}
