//! `ctx.http`: checks a request against `uses`, sends it with redirects and retries, and reads the response.

use std::time::Duration;

use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Client, Method, Response, StatusCode};
use url::Url;

use super::http_request::{HttpOptions, HttpRequest};
use super::{Ctx, Table, encoding, fakes};
use crate::backoff::Backoff;
use crate::domain::{Effect, Fakes, Impact, Uses};
use crate::error::{Context, Error, ErrorKind, Result, root_cause};
use crate::value::{self, HumanDuration, Map, Value, json};
use crate::{clock, net};

const MAX_REDIRECTS: usize = 10;
const INITIAL_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

pub fn register(table: &mut Table) {
    table.class(
        "HttpOptions",
        &[
            ("query?: table", "Added to the URL, encoded. A list repeats its name."),
            ("headers?: table", "They are not sent on to another origin after a redirect."),
            ("json?: any", "A body, sent as JSON."),
            ("form?: table", "A body, sent as a form."),
            ("body?: string", "A body, sent as it is."),
            ("timeout?: Duration", "The timeout for each attempt."),
            (
                "retries?: integer",
                "How often to retry after 429, 502, 503, 504 or a failed connection; a GET also after a timeout.",
            ),
            ("read_only?: boolean", "Says that a request other than GET changes nothing."),
        ],
    );
    table.class(
        "HttpReply",
        &[
            ("status: integer", "Any status is a reply, not an error."),
            ("ok: boolean", "Whether the status is from 200 to 299."),
            ("headers: table<string, string>", "Names are in lower case."),
            ("body: string", "The raw body."),
            ("json: any", "The body's value if it is JSON, else null."),
        ],
    );
    let help = "Sends a request to a URL under a prefix in `uses.http`, or with `uses.web` to any public address.";
    table.effect("ctx.http.get(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        prepare_request(ctx, Method::GET, args)
    });
    table.effect("ctx.http.post(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        prepare_request(ctx, Method::POST, args)
    });
    table.effect("ctx.http.put(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        prepare_request(ctx, Method::PUT, args)
    });
    table.effect("ctx.http.patch(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        prepare_request(ctx, Method::PATCH, args)
    });
    table.effect("ctx.http.delete(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        prepare_request(ctx, Method::DELETE, args)
    });
}

fn prepare_request(ctx: Ctx, method: Method, (url, options): (String, Option<HttpOptions>)) -> Result<HttpEffect> {
    let options = options.unwrap_or_default();
    if let Some(form) = &options.form {
        encoding::check_query_budget(&ctx.budget(), form)?;
    }
    encoding::check_query_budget(&ctx.budget(), &options.query)?;

    let is_read_only = method == Method::GET || options.read_only;
    let HttpOptions { timeout, retries, .. } = options;
    let request = HttpRequest::new(method, &url, options)?;
    authorize_url(&ctx, &request.url)?;
    Ok(HttpEffect { ctx, request, timeout, retries, is_read_only })
}

fn authorize_url(ctx: &Ctx, url: &Url) -> Result<()> {
    let uses = &ctx.call.uses;
    if uses.allows_url(url) || (uses.web && matches!(url.scheme(), "http" | "https")) {
        return Ok(());
    }
    let origin = url.origin().ascii_serialization();
    Err(Uses::refusal(&ctx.call.file, "http", &origin, format_args!("{origin}{}", url.path())))
}

/// A request with its redirects and retries.
struct HttpEffect {
    ctx: Ctx,
    request: HttpRequest,
    timeout: Option<HumanDuration>,
    retries: u32,
    is_read_only: bool,
}

impl Effect for HttpEffect {
    type Output = Value;

    fn impact(&self) -> Impact {
        Impact::change_unless(self.is_read_only, || format!("{} {}", self.request.method, self.request.url))
    }

    fn dry_run(self) -> Result<Value> {
        Ok(reply_value(StatusCode::OK, Map::new(), Vec::new()))
    }

    async fn fake(self, fakes: &Fakes) -> Result<Value> {
        self.send_with_retries(Some(fakes)).await
    }

    async fn run(self) -> Result<Value> {
        self.send_with_retries(None).await
    }
}

impl HttpEffect {
    /// If there are `fakes`, they answer each attempt and each redirect.
    async fn send_with_retries(&self, fakes: Option<&Fakes>) -> Result<Value> {
        let mut backoff = Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF);
        for _ in 0..self.retries {
            let retry_after = match self.send_following_redirects(fakes).await? {
                Ok(response) if is_retryable(response.status()) => net::retry_after(&response),
                Ok(response) => return read_response(&self.ctx, response).await,
                // A change is only retried if it cannot have reached the server.
                Err(error) if self.is_read_only || error.is_connect() => None,
                Err(error) => return Err(self.network_error(error)),
            };
            clock::sleep(backoff.next_delay_or(retry_after)).await;
        }
        let response = self.send_following_redirects(fakes).await?.map_err(|error| self.network_error(error))?;
        read_response(&self.ctx, response).await
    }

    /// The outer error is final. The inner one is a network error, which may be worth a retry.
    async fn send_following_redirects(&self, fakes: Option<&Fakes>) -> Result<reqwest::Result<Response>> {
        let mut request = self.request.clone();
        for _ in 0..=MAX_REDIRECTS {
            let result = match fakes {
                Some(fakes) => Ok(fakes::http(fakes, &self.ctx.call.context.mask, &request).await?),
                None => self.send_once(&request).await?,
            };
            let Ok(response) = &result else { return Ok(result) };
            let Some(target) = redirect_target(&request.url, response) else { return Ok(result) };
            authorize_url(&self.ctx, &target).map_err(|refusal| refusal.about("a redirect was not followed"))?;
            request.redirect(response.status(), target);
        }
        Err(Error::failed(format!("the request was redirected over {MAX_REDIRECTS} times")))
    }

    async fn send_once(&self, request: &HttpRequest) -> Result<reqwest::Result<Response>> {
        let HttpRequest { method, url, headers, body } = request.clone();
        let mut builder = client_for(&self.ctx, &url).await?.request(method, url).headers(headers);
        if let Some(body) = body {
            builder = builder.body(body);
        }
        let timeout = self.timeout.map_or(self.ctx.call.timeout * 2, |timeout| timeout.0);
        Ok(builder.timeout(timeout).send().await)
    }

    fn network_error(&self, error: reqwest::Error) -> Error {
        let HttpRequest { method, url, .. } = &self.request;
        let kind = if error.is_timeout() {
            ErrorKind::Timeout
        } else if error.is_connect() || *method == Method::GET {
            ErrorKind::Failed
        } else {
            // The server may have acted on the request.
            ErrorKind::Unknown
        };
        let origin = url.origin().ascii_serialization();
        let cause = root_cause(&error.without_url());
        Error::new(kind, format!("{method} {origin}{} failed: {cause}", url.path()))
    }
}

fn is_retryable(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502..=504)
}

/// Returns `None` unless the response is a redirect with a valid `Location`.
fn redirect_target(request_url: &Url, response: &Response) -> Option<Url> {
    if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
        return None;
    }
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    request_url.join(location).ok()
}

/// The hub's author chose the URLs in `uses.http`. A model may have chosen any other, so it must be a public address
/// unless `allow_private` covers it.
async fn client_for(ctx: &Ctx, url: &Url) -> Result<Client> {
    let is_trusted = ctx.call.uses.allows_url(url) || ctx.call.context.hub.settings().allow_private.allows(url);
    if is_trusted { net::client_for(url.as_str()) } else { net::public_client(url).await }
}

async fn read_response(ctx: &Ctx, mut response: Response) -> Result<Value> {
    let limits = ctx.call.context.hub.limits();
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.context(|| "the response ended before it was complete")? {
        body.extend_from_slice(&chunk);
        if body.len() > limits.result.0 {
            return Err(limits.too_large("the reply"));
        }
    }
    ctx.budget().ensure_json_fits(without_bom(&body))?;
    Ok(reply_value(response.status(), headers_to_map(response.headers()), body))
}

/// The values of a repeated header are joined with commas.
fn headers_to_map(headers: &HeaderMap) -> Map {
    let joined_values = |name| {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        Value::from(values.collect::<Vec<_>>().join(", "))
    };
    headers.keys().map(|name| (name.to_string(), joined_values(name))).collect()
}

fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// Builds the `HttpReply` table that the script gets.
fn reply_value(status: StatusCode, headers: Map, body: Vec<u8>) -> Value {
    let parsed = serde_json::from_slice(without_bom(&body)).unwrap_or(Value::Null);
    let mut reply = json!({ "status": status.as_u16(), "ok": status.is_success(), "headers": headers });
    // These are assigned because `json!` would copy them.
    reply["body"] = value::from_bytes(body);
    reply["json"] = parsed;
    reply
}
