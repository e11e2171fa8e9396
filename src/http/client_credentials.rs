//! Access tokens from OAuth's client credentials grant (RFC 6749, section 4.4). They are cached in memory alone.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use url::form_urlencoded::byte_serialize;

use super::reply::HttpReply;
use crate::budget::Budget;
use crate::domain::{Call, ClientCredentials};
use crate::error::{Context, Error, Result};
use crate::net;
use crate::value::{self, Value};

/// For a server that does not say. A token that ends sooner is replaced when it is refused.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_LIFETIME: Duration = Duration::from_secs(86_400);
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);
const MAX_CACHED_CLIENTS: usize = 1000;

struct Token {
    value: String,
    renew_at: Instant,
}

/// It is locked while a token is fetched, so that calls at the same time share one request.
type CacheSlot = Arc<tokio::sync::Mutex<Option<Token>>>;

/// Returns a token other than `refused`, and masks it in this call.
pub async fn access_token(call: &Call, client: &ClientCredentials, refused: Option<&str>) -> Result<String> {
    call.context.mask.add_runtime_secret(&client.client_secret);
    let slot = cache_slot(client);
    let mut cached = slot.lock().await;
    let usable = cached.take().filter(|token| Instant::now() < token.renew_at && Some(&*token.value) != refused);
    let token = match usable {
        Some(token) => token,
        None => fetch(call, client).await.map_err(|error| error.about("no access token was issued"))?,
    };
    call.context.mask.add_runtime_secret(&token.value);
    Ok(cached.insert(token).value.clone())
}

fn cache_slot(client: &ClientCredentials) -> CacheSlot {
    static SLOTS: LazyLock<Mutex<HashMap<String, CacheSlot>>> = LazyLock::new(Mutex::default);
    let ClientCredentials { token_url, client_id, client_secret, scopes, params } = client;
    let key = value::digest([token_url, client_id, client_secret, &format!("{scopes:?}{params:?}")]);
    let mut slots = SLOTS.lock();
    if slots.len() >= MAX_CACHED_CLIENTS {
        slots.clear();
    }
    slots.entry(key).or_default().clone()
}

/// The standard is HTTP Basic, but some servers take a client's credentials only in the form.
async fn fetch(call: &Call, client: &ClientCredentials) -> Result<Token> {
    let began = Instant::now();
    let mut reply = request_token(call, client, false).await?;
    if matches!(reply.status.as_u16(), 400 | 401 | 403) {
        let second = request_token(call, client, true).await?;
        // If only the second attempt had its credentials refused, the first says what is really wrong.
        if second.status.is_success() || second.status.as_u16() == 400 && reply.status.as_u16() != 400 {
            reply = second;
        }
    }
    let answer = reply.json(&Budget::new(call.context.hub.limits().memory))?.unwrap_or_default();
    let Some(token) = answer["access_token"].as_str().filter(|_| reply.status.is_success()) else {
        return Err(refusal(&reply, &answer));
    };
    let seconds =
        value::text(&answer["expires_in"]).parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let lifetime = seconds.unwrap_or(DEFAULT_LIFETIME).min(MAX_LIFETIME);
    Ok(Token { value: token.to_owned(), renew_at: began + lifetime - RENEWAL_MARGIN.min(lifetime / 2) })
}

async fn request_token(call: &Call, client: &ClientCredentials, has_credentials_in_form: bool) -> Result<HttpReply> {
    let mut request = net::client_for(&client.token_url, net::Compression::On)?
        .post(&client.token_url)
        .header("accept", "application/json");
    let scope = client.scopes.0.join(" ");
    let mut fields = vec![("grant_type", "client_credentials")];
    if !scope.is_empty() {
        fields.push(("scope", &scope));
    }
    fields.extend(client.params.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    if has_credentials_in_form {
        fields.extend([("client_id", client.client_id.as_str()), ("client_secret", client.client_secret.as_str())]);
    } else {
        let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        request = request.basic_auth(encode(&client.client_id), Some(encode(&client.client_secret)));
    }
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = request.header("content-type", "application/x-www-form-urlencoded").body(form);
    let response =
        request.send().await.map_err(reqwest::Error::without_url).context(|| "`token_url` cannot be reached")?;
    HttpReply::read(response, call.context.hub.limits()).await
}

fn refusal(reply: &HttpReply, answer: &Value) -> Error {
    let details: Vec<_> = ["error", "error_description"].iter().filter_map(|field| answer[field].as_str()).collect();
    let details = if details.is_empty() { "no `access_token`".to_owned() } else { details.join(": ") };
    Error::failed(format!("`token_url` answered {} with {details}", reply.status.as_u16()))
        .hint("check the `token_url`, `client_id`, `client_secret` and `scopes` of `auth`")
}
