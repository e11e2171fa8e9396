//! `ctx.http`: builds a request from a script's options, and checks it against `uses`.

use std::borrow::Cow;

use reqwest::Method;
use reqwest::header::SET_COOKIE;
use serde::Deserialize;
use url::Url;

use super::attachment::{AttachedFile, Attachment};
use super::{Ctx, Table, encoding};
use crate::budget::Budget;
use crate::domain::{ClientCredentials, Effect, Fakes, Impact, Uses};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::http::{Exchange, FormPart, HttpReply, HttpRequest, Reach};
use crate::value::{self, Bytes, HumanDuration, Map, Value, json};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct HttpOptions {
    query: Map,
    headers: Map,
    json: Option<Value>,
    form: Option<Map>,
    multipart: Option<Map>,
    body: Option<Bytes>,
    auth: Option<ClientCredentials>,
    timeout: Option<HumanDuration>,
    retries: u32,
    read_only: bool,
}

pub fn register(table: &mut Table) {
    table.class(
        "HttpOptions",
        &[
            ("query?: table", "Added to the URL, encoded. A list repeats its name."),
            ("headers?: table", "A list repeats its name. They are not sent on to another origin after a redirect."),
            ("json?: any", "A body, sent as JSON."),
            ("form?: table", "A body, sent as a form."),
            ("multipart?: table", "A body, sent as a multipart form. Each value is text, an `Attachment` or a list."),
            ("body?: string", "A body, sent as it is."),
            ("auth?: ClientCredentials", "Gets an OAuth access token, caches it, and sends it as a bearer token."),
            ("timeout?: Duration", "The timeout for each attempt."),
            (
                "retries?: integer",
                "How often to retry after 429, 502, 503, 504 or a failed connection; a GET also after a timeout.",
            ),
            ("read_only?: boolean", "Says that a request other than GET changes nothing."),
        ],
    );
    table.class(
        "ClientCredentials",
        &[
            ("token_url: string", "For `ctx.http` it must be under a prefix in `uses.http`."),
            ("client_id: string", "The client's id."),
            ("client_secret: string", "It and the token are masked."),
            ("scopes?: string|string[]", "The scopes to ask for."),
            ("params?: table<string, string>", "More fields of the token request, such as `audience`."),
        ],
    );
    table.class(
        "HttpReply",
        &[
            ("status: integer", "Any status is a reply, not an error."),
            ("ok: boolean", "Whether the status is from 200 to 299."),
            (
                "headers: table<string, string>",
                "Names are in lower case. A repeated header's values are joined with commas.",
            ),
            ("set_cookie?: string[]", "Each `Set-Cookie` header apart, since its values can contain commas."),
            ("body: string", "The body's bytes, decompressed."),
            ("text?: string", "The body as UTF-8, if it came in another charset."),
            ("json: any", "The body's value if it is JSON, else null."),
        ],
    );
    let help = "Sends a request to a URL under a prefix in `uses.http`, or with `uses.web` to any public address.";
    table.effect("ctx.http.get(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        prepare_request(ctx, Method::GET, args)
    });
    table.effect("ctx.http.head(url: string, options?: HttpOptions): HttpReply", help, |ctx, args| {
        prepare_request(ctx, Method::HEAD, args)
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
    let mut options = options.unwrap_or_default();
    for repeating in [Some(&options.query), options.form.as_ref(), options.multipart.as_ref()].into_iter().flatten() {
        encoding::check_query_budget(&ctx.budget(), repeating)?;
    }
    let exchange = Exchange {
        is_read_only: method == Method::GET || method == Method::HEAD || options.read_only,
        reach: Reach::Uses,
        auth: options.auth.take(),
        timeout: options.timeout.map(|timeout| timeout.0),
        retries: options.retries,
        request: build_request(&ctx, method, &url, options)?,
    };
    Exchange::authorize_url(&ctx.call, &exchange.request.url)?;
    if let Some(client) = &exchange.auth {
        authorize_token_url(&ctx, &client.token_url)?;
    }
    Ok(HttpEffect { ctx, exchange })
}

/// It gets the client's secret, so `uses.web` is not enough.
fn authorize_token_url(ctx: &Ctx, token_url: &str) -> Result<()> {
    let url = Url::parse(token_url).context(|| format!("the `token_url` {token_url:?} is not a URL"))?;
    if !ctx.call.uses.allows_url(&url) {
        return Err(Uses::refusal(&ctx.call.file, "http", token_url, format_args!("the `token_url` {token_url}")));
    }
    Ok(())
}

fn build_request(ctx: &Ctx, method: Method, url: &str, options: HttpOptions) -> Result<HttpRequest> {
    let mut url = Url::parse(url).context(|| format!("{url:?} is not a URL"))?;
    let pairs = encoding::query_pairs(&options.query);
    if !pairs.is_empty() {
        url.query_pairs_mut().extend_pairs(pairs);
    }
    let mut request = HttpRequest::new(method, url);
    match (options.json, options.form, options.multipart, options.body) {
        (None, None, None, body) => request.body = body.map(|body| body.0),
        (Some(json), None, None, None) => request.set_body("application/json", json.to_string())?,
        (None, Some(form), None, None) => {
            request.set_body("application/x-www-form-urlencoded", encoding::query_string(&form))?;
        }
        (None, None, Some(fields), None) => request.set_multipart_body(form_parts(ctx, fields)?)?,
        _ => return Err(Error::failed("a request takes only one of `json`, `form`, `multipart` and `body`")),
    }
    for (name, value) in options.headers.iter().filter(|(_, value)| !value.is_null()) {
        request.set_header(name, value::items(value).iter().map(value::text))?;
    }
    Ok(request)
}

/// Files come last, as S3 and streaming parsers need.
fn form_parts(ctx: &Ctx, fields: Map) -> Result<Vec<FormPart>> {
    let mut parts = Vec::new();
    let mut total_bytes = 0;
    for (name, field) in &fields {
        for item in value::items(field).iter().filter(|item| !item.is_null()) {
            parts.push(match value::marked_bytes(item) {
                Some(bytes) => FormPart::text(name, bytes),
                None if item.is_object() => {
                    let about_field =
                        |error: Error| error.with_kind(ErrorKind::Failed).about(format_args!("`multipart.{name}`"));
                    let file: Attachment = value::decode(item.clone()).map_err(about_field)?;
                    let AttachedFile { content, filename, content_type } = file.load(ctx, &mut total_bytes)?;
                    FormPart { name: name.clone(), content, filename, content_type }
                }
                None => FormPart::text(name, &*value::text(item)),
            });
        }
    }
    parts.sort_by_key(|part| part.filename.is_some());
    Ok(parts)
}

struct HttpEffect {
    ctx: Ctx,
    exchange: Exchange,
}

impl Effect for HttpEffect {
    type Output = Value;

    fn impact(&self) -> Impact {
        let Exchange { request, is_read_only, .. } = &self.exchange;
        Impact::change_unless(*is_read_only, || format!("{} {}", request.method, request.url))
    }

    fn dry_run(self) -> Result<Value> {
        reply_value(HttpReply::default(), &self.ctx.budget())
    }

    async fn fake(self, fakes: &Fakes) -> Result<Value> {
        let reply = self.exchange.send(&self.ctx.call, Some(fakes)).await?;
        reply_value(reply, &self.ctx.budget())
    }

    async fn run(self) -> Result<Value> {
        let reply = self.exchange.send(&self.ctx.call, None).await?;
        reply_value(reply, &self.ctx.budget())
    }
}

/// Builds the `HttpReply` table that the script gets.
fn reply_value(reply: HttpReply, budget: &Budget) -> Result<Value> {
    let status = reply.status;
    let mut table = json!({ "status": status.as_u16(), "ok": status.is_success(), "headers": reply.joined_headers() });
    if reply.headers.contains_key(SET_COOKIE) {
        table["set_cookie"] = reply.header_values(&SET_COOKIE).into();
    }
    // These are assigned because `json!` would copy them.
    table["json"] = reply.json(budget)?.into();
    if let Some(Cow::Owned(text)) = reply.text() {
        table["text"] = text.into();
    }
    table["body"] = value::from_bytes(reply.body);
    Ok(table)
}
