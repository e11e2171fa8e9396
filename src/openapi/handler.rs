//! Sends an operation's request, and turns the reply into the tool's result.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Captures;
use reqwest::{Method, StatusCode};
use url::Url;

use super::operation::{BODY_ARGUMENT, Operation, PLACEHOLDER};
use super::parameter::{Parameter, ParameterLocation, encode};
use crate::budget::Budget;
use crate::domain::{ApiSettings, Call, Handler, HandlerEffect, Output, has_path_traversal};
use crate::error::{Error, ErrorKind, Result};
use crate::http::{Exchange, HttpReply, HttpRequest, Reach};
use crate::process::workers;
use crate::value::{self, Value, json};

const RETRIES_FOR_READS: u32 = 2;
const MAX_ERROR_BODY_BYTES: usize = 4000;

pub struct OperationHandler {
    pub operation: Operation,
    pub settings: Arc<ApiSettings>,
    /// A test needs none.
    pub base_url: Result<Url>,
}

#[async_trait]
impl Handler for OperationHandler {
    fn effect(&self, call: &Call) -> HandlerEffect {
        HandlerEffect::external_call(call, self.operation.is_read_only())
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let is_read_only = self.operation.is_read_only();
        let exchange = Exchange {
            request: self.request(&args)?,
            reach: Reach::SameOrigin,
            auth: self.settings.auth.clone(),
            timeout: None,
            retries: if is_read_only { RETRIES_FOR_READS } else { 0 },
            is_read_only,
        };
        let reply = tokio::select! {
            reply = exchange.send(&call, None) => reply?,
            reason = call.stopped() => return Err(reason),
        };
        // Only 303 says that a change has been made.
        let is_moved_change = !is_read_only && reply.status.is_redirection() && reply.status != StatusCode::SEE_OTHER;
        if reply.status.is_client_error() || reply.status.is_server_error() || is_moved_change {
            return Err(self.status_error(&call, &reply));
        }
        let is_head = self.operation.method == Method::HEAD;
        workers::run(move || output(&call, reply, is_head)).await
    }
}

impl OperationHandler {
    /// Returns the parameters in one location that have an argument.
    fn given<'a>(
        &'a self,
        args: &'a Value,
        location: ParameterLocation,
    ) -> impl Iterator<Item = (&'a Parameter, &'a Value)> {
        let parameters = self.operation.parameters.iter().filter(move |parameter| parameter.location == location);
        parameters.map(|parameter| (parameter, &args[&parameter.argument])).filter(|(_, value)| !value.is_null())
    }

    /// An exploded object names its own fields. None may stand in for another parameter, which a guard may have checked,
    /// or for one in `reserved`.
    fn pairs(&self, args: &Value, location: ParameterLocation, reserved: &[&str]) -> Result<Vec<String>> {
        let declared = self.operation.parameters.iter().filter(|parameter| parameter.location == location);
        let declared: Vec<_> = declared.map(|parameter| encode(&parameter.name)).collect();
        let mut pairs = Vec::new();
        for (parameter, value) in self.given(args, location) {
            for pair in parameter.style.pairs(&parameter.name, value) {
                let name = name_of(&pair);
                if name != encode(&parameter.name) && (reserved.contains(&name) || declared.iter().any(|it| it == name))
                {
                    return Err(Error::invalid(format!("`{}` cannot set the parameter `{name}`", parameter.argument)));
                }
                pairs.push(pair);
            }
        }
        Ok(pairs)
    }

    fn request(&self, args: &Value) -> Result<HttpRequest> {
        let mut request = HttpRequest::new(self.operation.method.clone(), self.url(args)?);
        let invalid = |error: Error| error.with_kind(ErrorKind::Invalid);
        request.set_header("accept", &self.operation.accept)?;
        for (Parameter { name, style, .. }, value) in self.given(args, ParameterLocation::Header) {
            request.set_header(name, [style.text(name, value, str::to_owned)]).map_err(invalid)?;
        }
        let cookies = self.pairs(args, ParameterLocation::Cookie, &[])?;
        if !cookies.is_empty() {
            request.set_header("cookie", [cookies.join("; ")])?;
        }
        match self.operation.body.as_ref().zip(args.get(BODY_ARGUMENT)) {
            Some((body, value)) => body.write(&mut request, value).map_err(invalid)?,
            // Some servers refuse a POST that states no length.
            None if !self.operation.is_read_only() => request.set_header("content-length", ["0"])?,
            None => {}
        }
        for (name, value) in &self.settings.headers {
            request.set_header(name, [value])?;
        }
        Ok(request)
    }

    fn url(&self, args: &Value) -> Result<Url> {
        let mut url = self.base_url.clone()?;
        let (path, fixed_query) = self.operation.path.split_once('?').unwrap_or((&self.operation.path, ""));
        let mut segments = vec![url.path().trim_end_matches('/').to_owned()];
        for template in path.trim_start_matches('/').split('/') {
            let segment = self.fill(template, args);
            let leaves_its_place = segment.is_empty() || segment == "." || has_path_traversal(&segment);
            if leaves_its_place && PLACEHOLDER.is_match(template) {
                return Err(Error::invalid(format!(
                    "`{template}` in the path cannot be empty, `.` or contain `..` as a step"
                )));
            }
            segments.push(segment);
        }
        url.set_path(&segments.join("/"));

        let mut pairs = vec![url.query().unwrap_or_default().to_owned(), self.fill(fixed_query, args)];
        pairs.extend(self.settings.query.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))));
        let fixed_names: Vec<_> = pairs.iter().flat_map(|fixed| fixed.split('&')).map(name_of).collect();
        pairs.extend(self.pairs(args, ParameterLocation::Query, &fixed_names)?);
        pairs.retain(|pair| !pair.is_empty());
        url.set_query(Some(pairs.join("&")).filter(|query| !query.is_empty()).as_deref());
        Ok(url)
    }

    /// Replaces each `{name}` with its argument, encoded.
    fn fill(&self, template: &str, args: &Value) -> String {
        let argument_for = |found: &Captures| {
            let given = self.given(args, ParameterLocation::Path).find(|(parameter, _)| parameter.name == found[1]);
            given.map(|(parameter, value)| parameter.style.text(&parameter.name, value, encode)).unwrap_or_default()
        };
        PLACEHOLDER.replace_all(template, argument_for).into_owned()
    }

    fn status_error(&self, call: &Call, reply: &HttpReply) -> Error {
        // It is masked first, since the mask would not recognize half of a secret.
        let text = reply.text().unwrap_or_default();
        let text = call.context.mask.text(text.trim());
        let details =
            if text.is_empty() { String::new() } else { format!(": {}", value::truncate(&text, MAX_ERROR_BODY_BYTES)) };
        let error = Error::failed(format!("the API answered {}{details}", reply.status));
        match reply.status.as_u16() {
            300..=399 => {
                error.with_kind(ErrorKind::Unknown).hint("a change is not sent on; check the connector's `url`")
            }
            401 | 403 => error.hint("check the connector's `headers`, `query` or `auth`"),
            500 | 502 | 504 if !self.operation.is_read_only() => {
                error.with_kind(ErrorKind::Unknown).hint("it may have made the change all the same")
            }
            _ => error,
        }
    }
}

fn name_of(pair: &str) -> &str {
    pair.split('=').next().unwrap_or_default()
}

fn output(call: &Call, reply: HttpReply, is_head: bool) -> Result<Output> {
    let status = reply.status.as_u16();
    let mut headers = reply.joined_headers();
    if is_head {
        headers.shift_remove("set-cookie");
        return Ok(json!({ "status": status, "headers": headers }).into());
    }
    if reply.status.is_redirection() || reply.body.is_empty() {
        let mut summary = json!({ "status": status });
        if let Some(location) = headers.shift_remove("location") {
            summary["location"] = location;
        }
        return Ok(summary.into());
    }
    let mime = reply.content_type().unwrap_or(mime_guess::mime::APPLICATION_OCTET_STREAM);
    let parsed = reply.json(&Budget::new(call.context.hub.limits().memory))?;
    if let Some(value) = parsed.filter(|value| value.is_object() || value.is_array() || mime.type_() != "text") {
        return Ok(Output { value, ..Output::default() });
    }
    if let Some(text) = reply.text().filter(|_| mime.type_() != "image" || mime.subtype() == "svg") {
        return Ok(Value::from(text).into());
    }
    let data = BASE64_STANDARD.encode(&reply.body);
    let mime_type = mime.essence_str();
    let block = match mime.type_().as_str() {
        kind @ ("image" | "audio") => json!({ "type": kind, "data": data, "mimeType": mime_type }),
        _ => {
            json!({ "type": "resource", "resource": { "uri": "openapi://reply", "mimeType": mime_type, "blob": data } })
        }
    };
    Ok(Output { value: value::from_bytes(reply.body), content: Some(vec![block]), relayed_fields: None })
}
