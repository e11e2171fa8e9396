//! The caller's span, from a request's `traceparent` and `tracestate` headers.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;

use crate::telemetry::Span;

pub struct CallerSpan(pub Span);

pub fn from_headers(headers: &HeaderMap) -> Span {
    Span::remote(|name| headers.get(name)?.to_str().ok())
}

impl<S: Sync> FromRequestParts<S> for CallerSpan {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(from_headers(&parts.headers)))
    }
}
