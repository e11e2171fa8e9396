//! `json`, `url`, `base64` and `hash`.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use super::Table;
use crate::budget::{self, Budget};
use crate::error::{Context, Result};
use crate::http::PERCENT_ENCODED;
use crate::value::{self, Bytes, List, Map, Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonOptions {
    #[serde(default)]
    pretty: bool,
}

pub fn register(table: &mut Table) {
    register_json(table);
    register_url(table);
    register_base64(table);
    register_hash(table);
}

fn register_json(table: &mut Table) {
    table.class("JsonOptions", &[("pretty?: boolean", "Indents the text.")]);
    table.budgeted(
        "json.encode(value: any, options?: JsonOptions): string",
        "JSON text, with keys in order.",
        |budget, (value, options): (Value, Option<JsonOptions>)| {
            let is_pretty = options.is_some_and(|options| options.pretty);
            let write = if is_pretty { serde_json::to_writer_pretty } else { serde_json::to_writer };
            let mut text = budget.text();
            let result = write(&mut text, &value);
            text.finish(result.context(|| "cannot write JSON"))
        },
    );
    table.budgeted("json.decode(text: string): any", "The value of JSON text.", |budget, (text,): (String,)| {
        let text = value::clean_json(&text);
        budget.ensure_json_fits(text.as_bytes())?;
        serde_json::from_str::<Value>(&text).context(|| "this is not JSON")
    });
    table.pure(
        "json.array(items?: any[]): any[]",
        "A list that stays a list when it is empty.",
        |(items,): (Option<List<Value>>,)| Ok(items.unwrap_or_default().0),
    );
}

fn register_url(table: &mut Table) {
    table.pure(
        "url.encode(text: string): string",
        "Makes text safe as one part of a path or a query.",
        |(text,): (Value,)| Ok(utf8_percent_encode(&value::text(&text), PERCENT_ENCODED).to_string()),
    );
    table.pure("url.decode(text: string): string", "Undoes `url.encode`.", |(text,): (String,)| {
        Ok(value::from_bytes(percent_decode_str(&text).collect()))
    });
    table.budgeted(
        "url.query(values: table): string",
        "A query string, with names in order. A list repeats its name.",
        |budget, (values,): (Map,)| {
            check_query_budget(budget, &values)?;
            Ok(query_string(&values))
        },
    );
    table.budgeted(
        "url.parse(url: string, base?: string): table",
        "Gives `href`, `scheme`, `host`, `port`, `path`, `query` and `fragment`.",
        parse_url,
    );
}

fn register_base64(table: &mut Table) {
    table.pure("base64.encode(data: string): string", "Standard base64.", |(Bytes(data),)| {
        Ok(BASE64_STANDARD.encode(data))
    });
    table.pure(
        "base64.decode(text: string): string",
        "Reads the standard or the URL-safe form, padded or not.",
        |(text,): (String,)| {
            let unpadded = text.replace(|c: char| c == '=' || c.is_whitespace(), "");
            let standard = unpadded.replace('-', "+").replace('_', "/");
            BASE64_STANDARD_NO_PAD.decode(standard).map(value::from_bytes).context(|| "this is not base64")
        },
    );
}

fn register_hash(table: &mut Table) {
    table.pure("hash.sha256(data: string): string", "SHA-256, in hex.", |(Bytes(data),)| {
        Ok(hex::encode(Sha256::digest(data)))
    });
    table.pure(
        "hash.hmac_sha256(key: string, data: string): string",
        "HMAC-SHA256, in hex.",
        |(Bytes(key), Bytes(data))| {
            let mac = Hmac::<Sha256>::new_from_slice(&key).context(|| "the key cannot be used")?;
            Ok(hex::encode(mac.chain_update(data).finalize().into_bytes()))
        },
    );
}

/// Returns names with their values as text. A list repeats its name for each item, and nulls are left out.
pub fn query_pairs(values: &Map) -> Vec<(&str, String)> {
    let mut pairs = Vec::new();
    for (name, value) in values {
        for item in value::items(value).iter().filter(|item| !item.is_null()) {
            pairs.push((name.as_str(), value::text(item).into_owned()));
        }
    }
    pairs
}

/// A query string can be far larger than its table, because a list repeats its name for each item.
pub fn check_query_budget(budget: &Budget, values: &Map) -> Result<()> {
    let name_bytes = values.iter().map(|(name, value)| name.len() * value.as_array().map_or(1, Vec::len)).sum();
    // Percent-encoding turns one byte into at most three.
    budget.ensure_fits(name_bytes, 3)
}

/// Encodes `values` as a query string, which is also the format of a form's body.
pub fn query_string(values: &Map) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query_pairs(values)).finish()
}

fn parse_url(budget: &mut Budget, (text, base): (String, Option<String>)) -> Result<Value> {
    let parsed = match base {
        Some(base) => Url::parse(&base).and_then(|base| base.join(&text)),
        None => Url::parse(&text),
    };
    let url = parsed.context(|| format!("{text:?} is not a URL"))?;
    budget.ensure_tree_fits(&text, "&", 2 * budget::VALUE_BYTES)?;
    let query: Map = url.query_pairs().map(|(name, value)| (name.into_owned(), value.into())).collect();
    Ok(json!({
        "href": url.as_str(),
        "scheme": url.scheme(),
        "host": url.host_str(),
        "port": url.port_or_known_default(),
        "path": url.path(),
        "query": query,
        "fragment": url.fragment(),
    }))
}
