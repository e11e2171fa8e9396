//! `ctx.http`.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use url::Url;

use super::{Ctx, Table, encoding, fakes};
use crate::backoff::Backoff;
use crate::domain::{Effect, Fakes, Impact, Uses};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::net;
use crate::value::{self, Bytes, HumanDuration, Map, Value, json};

const MOST_REDIRECTS: usize = 10;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    query: Map,
    headers: Map,
    json: Option<Value>,
    form: Option<Map>,
    body: Option<Bytes>,
    timeout: Option<HumanDuration>,
    retries: u32,
    read_only: bool,
}

pub fn register(table: &mut Table) {
    table.class(
        "HttpOptions",
        &[
            ("query?: table", "Added to the URL, encoded. A list repeats its name."),
            ("headers?: table", "They are not sent on to another origin after a redirect."),
            ("json?: any", "A body, sent as JSON."),
            ("form?: table", "A body, sent as a form."),
            ("body?: string", "A body, sent as it is."),
            ("timeout?: Duration", "For each try."),
            (
                "retries?: integer",
                "Tries again after 429, 502, 503, 504 or a failed connection; a GET also after a timeout.",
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
            ("body: string", "The body as it came."),
            ("json: any", "The body's value if it is JSON, else null."),
        ],
    );
    let help = "Sends a request to a URL under a prefix in `uses.http`, or with `uses.web` to any public address.";
    table.effect("ctx.http.get(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        request(ctx, Method::GET, args)
    });
    table.effect("ctx.http.post(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        request(ctx, Method::POST, args)
    });
    table.effect("ctx.http.put(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        request(ctx, Method::PUT, args)
    });
    table.effect("ctx.http.patch(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        request(ctx, Method::PATCH, args)
    });
    table.effect("ctx.http.delete(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        request(ctx, Method::DELETE, args)
    });
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Vec<u8>>,
}

fn request(ctx: Ctx, method: Method, (url, options): (String, Option<Options>)) -> Result<HttpCall> {
    let options = options.unwrap_or_default();
    for values in options.form.iter().chain([&options.query]) {
        encoding::afford_pairs(&ctx.budget(), values)?;
    }
    let is_read_only = method == Method::GET || options.read_only;
    let Options { timeout, retries, .. } = options;
    let request = build(method, &url, options)?;
    permit(&ctx, &request.url)?;
    Ok(HttpCall { ctx, request, timeout, retries, is_read_only })
}

/// A request with its redirects and retries.
struct HttpCall {
    ctx: Ctx,
    request: Request,
    timeout: Option<HumanDuration>,
    retries: u32,
    is_read_only: bool,
}

impl Effect for HttpCall {
    type Output = Value;

    fn impact(&self) -> Impact {
        Impact::change_unless(self.is_read_only, || format!("{} {}", self.request.method, self.request.url))
    }

    fn dry_run(self) -> Result<Value> {
        Ok(reply(StatusCode::OK, Map::new(), Vec::new()))
    }

    async fn fake(self, fakes: &Fakes) -> Result<Value> {
        self.send_with_retries(Some(fakes)).await
    }

    async fn run(self) -> Result<Value> {
        self.send_with_retries(None).await
    }
}

impl HttpCall {
    /// With `fakes`, they answer each attempt and each redirect.
    async fn send_with_retries(&self, fakes: Option<&Fakes>) -> Result<Value> {
        let Self { ctx, request, timeout, .. } = self;
        let mut backoff = Backoff::new(FIRST_BACKOFF, LONGEST_BACKOFF);
        for _ in 0..self.retries {
            let retry_after = match follow(ctx, fakes, request.clone(), *timeout).await? {
                Ok(response) if !matches!(response.status().as_u16(), 429 | 502..=504) => {
                    return read(ctx, response).await;
                }
                Ok(response) => net::retry_after(&response),
                Err(error) if !self.is_read_only && !error.is_connect() => return Err(failure(request, error)),
                Err(_) => None,
            };
            crate::clock::sleep(backoff.next_delay_or(retry_after)).await;
        }
        let response = follow(ctx, fakes, request.clone(), *timeout).await?;
        read(ctx, response.map_err(|error| failure(request, error))?).await
    }
}

fn build(method: Method, url: &str, options: Options) -> Result<Request> {
    let mut url = Url::parse(url).context(|| format!("{url:?} is not a URL"))?;
    let pairs = encoding::pairs(&options.query);
    if !pairs.is_empty() {
        url.query_pairs_mut().extend_pairs(pairs);
    }
    let (body, content_type) = match (options.json, options.form, options.body) {
        (None, None, body) => (body.map(|body| body.0), None),
        (Some(json), None, None) => (Some(json.to_string().into_bytes()), Some("application/json")),
        (None, Some(form), None) => {
            (Some(encoding::form(&form).into_bytes()), Some("application/x-www-form-urlencoded"))
        }
        _ => return Err(Error::failed("a request takes only one of `json`, `form` and `body`")),
    };
    let mut headers: HeaderMap =
        content_type.map(|name| (CONTENT_TYPE, HeaderValue::from_static(name))).into_iter().collect();
    for (name, value) in options.headers.iter().filter(|(_, value)| !value.is_null()) {
        let wrong = || format!("the header {name:?} cannot be sent");
        let (name, value) =
            (HeaderName::try_from(name).context(wrong)?, HeaderValue::try_from(&*value::text(value)).context(wrong)?);
        // Another Host would reach another site behind the same address.
        if name == "host" {
            return Err(Error::denied("the Host header is the URL's, and cannot be set"));
        }
        headers.try_insert(name, value).context(wrong)?;
    }
    Ok(Request { method, url, headers, body })
}

fn permit(ctx: &Ctx, url: &Url) -> Result<()> {
    if ctx.call.uses.allows_url(url) || (ctx.call.uses.web && matches!(url.scheme(), "http" | "https")) {
        return Ok(());
    }
    let origin = url.origin().ascii_serialization();
    Err(Uses::refusal(&ctx.call.file, "http", &origin, format_args!("{origin}{}", url.path())))
}

/// The outer error is final. The inner one is the network's, and may be worth another try.
async fn follow(
    ctx: &Ctx,
    fakes: Option<&Fakes>,
    mut request: Request,
    timeout: Option<HumanDuration>,
) -> Result<reqwest::Result<Response>> {
    for _ in 0..=MOST_REDIRECTS {
        let sent = match fakes {
            Some(fakes) => Ok(fakes::http(fakes, &ctx.call.context.mask, &request).await?),
            None => send(ctx, &request, timeout).await?,
        };
        let redirect =
            sent.as_ref().ok().filter(|response| matches!(response.status().as_u16(), 301..=303 | 307 | 308));
        let Some((status, next)) = redirect.and_then(|response| {
            Some((response.status().as_u16(), request.url.join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?))
        }) else {
            return Ok(sent);
        };
        permit(ctx, &next).map_err(|refusal| refusal.about("a redirect was not followed"))?;
        if status == 303 || (status < 303 && request.method == Method::POST) {
            (request.method, request.body) = (Method::GET, None);
            request.headers.remove(CONTENT_TYPE);
        }
        if next.origin() != request.url.origin() {
            request.headers =
                request.headers.remove(CONTENT_TYPE).map(|kind| (CONTENT_TYPE, kind)).into_iter().collect();
        }
        request.url = next;
    }
    Err(Error::failed(format!("the request was redirected over {MOST_REDIRECTS} times")))
}

async fn send(ctx: &Ctx, request: &Request, timeout: Option<HumanDuration>) -> Result<reqwest::Result<Response>> {
    let Request { method, url, headers, body } = request.clone();
    let builder = client(ctx, &url).await?.request(method, url).headers(headers);
    let builder = body.into_iter().fold(builder, RequestBuilder::body);
    Ok(builder.timeout(timeout.map_or(ctx.call.timeout * 2, |timeout| timeout.0)).send().await)
}

/// What `uses.http` lists was chosen by the hub's author. Any other URL may be a model's choice.
async fn client(ctx: &Ctx, url: &Url) -> Result<Client> {
    let is_trusted = ctx.call.uses.allows_url(url) || ctx.call.context.hub.settings().allow_private.allows(url);
    if is_trusted { net::client() } else { net::public_client(url).await }
}

fn failure(request: &Request, error: reqwest::Error) -> Error {
    let kind = match request.method {
        _ if error.is_timeout() => ErrorKind::Timeout,
        _ if error.is_connect() => ErrorKind::Failed,
        Method::GET => ErrorKind::Failed,
        _ => ErrorKind::Unknown,
    };
    let (origin, cause) = (request.url.origin().ascii_serialization(), crate::error::root_cause(&error.without_url()));
    Error::new(kind, format!("{} {origin}{} failed: {cause}", request.method, request.url.path()))
}

async fn read(ctx: &Ctx, mut response: Response) -> Result<Value> {
    let (limits, mut body) = (ctx.call.context.hub.limits(), Vec::new());
    while let Some(chunk) = response.chunk().await.context(|| "the reply broke off")? {
        body.extend_from_slice(&chunk);
        if body.len() > limits.result.0 {
            return Err(limits.too_large("the reply"));
        }
    }
    ctx.budget().ensure_room_for_json(without_bom(&body))?;
    let joined = |name| {
        let values = response.headers().get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        Value::from(values.collect::<Vec<_>>().join(", "))
    };
    Ok(reply(response.status(), response.headers().keys().map(|name| (name.to_string(), joined(name))).collect(), body))
}

fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

fn reply(status: StatusCode, headers: Map, body: Vec<u8>) -> Value {
    let parsed = serde_json::from_slice(without_bom(&body)).unwrap_or(Value::Null);
    let mut reply = json!({ "status": status.as_u16(), "ok": status.is_success(), "headers": headers });
    (reply["body"], reply["json"]) = (value::from_bytes(body), parsed);
    reply
}
