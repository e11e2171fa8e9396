//! `json`, `url`, `base64` and `hash`.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use super::Table;
use crate::budget::{self, Budget};
use crate::error::{Context, Result};
use crate::value::{self, Bytes, List, Map, Value, json};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonOptions {
    #[serde(default)]
    pretty: bool,
}

pub fn register(table: &mut Table) {
    table.class("JsonOptions", &[("pretty?: boolean", "Indents the text.")]);
    table.budgeted(
        "json.encode(value: any, options?: JsonOptions): string",
        "JSON text, with keys in order.",
        |budget, (value, options): (Value, Option<JsonOptions>)| {
            let is_pretty = options.is_some_and(|options| options.pretty);
            let write = if is_pretty { serde_json::to_writer_pretty } else { serde_json::to_writer };
            let mut text = budget.text();
            let written = write(&mut text, &value);
            text.finish(written.context(|| "cannot write JSON"))
        },
    );
    table.budgeted("json.decode(text: string): any", "The value of JSON text.", |budget, (text,): (String,)| {
        let text = text.trim_start_matches('\u{feff}');
        budget.ensure_room_for_json(text.as_bytes())?;
        serde_json::from_str::<Value>(text).context(|| "this is not JSON")
    });
    table.pure(
        "json.array(items?: any[]): any[]",
        "A list that stays a list when it is empty.",
        |(items,): (Option<List<Value>>,)| Ok(items.unwrap_or_default().0),
    );

    table.pure(
        "url.encode(text: string): string",
        "Makes text safe as one part of a path or a query.",
        |(text,): (Value,)| Ok(utf8_percent_encode(&value::text(&text), RESERVED).to_string()),
    );
    table.pure("url.decode(text: string): string", "Undoes `url.encode`.", |(text,): (String,)| {
        Ok(value::from_bytes(percent_decode_str(&text).collect()))
    });
    table.budgeted(
        "url.query(values: table): string",
        "A query string, with names in order. A list repeats its name.",
        |budget, (values,): (Map,)| afford_pairs(budget, &values).map(|()| form(&values)),
    );
    table.budgeted(
        "url.parse(url: string, base?: string): table",
        "Gives `href`, `scheme`, `host`, `port`, `path`, `query` and `fragment`.",
        parse_url,
    );

    table.pure("base64.encode(data: string): string", "Standard base64.", |(Bytes(data),)| {
        Ok(BASE64_STANDARD.encode(data))
    });
    table.pure(
        "base64.decode(text: string): string",
        "Reads the standard or the URL-safe form, padded or not.",
        |(text,): (String,)| {
            let plain = text.replace(|c: char| c == '=' || c.is_whitespace(), "").replace('-', "+").replace('_', "/");
            BASE64_STANDARD_NO_PAD.decode(plain).map(value::from_bytes).context(|| "this is not base64")
        },
    );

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

/// Names and their values as text. Nulls are left out.
pub fn pairs(values: &Map) -> Vec<(&str, String)> {
    let each = values.iter().flat_map(|(name, value)| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .map(move |item| (name.as_str(), item))
    });
    each.filter(|(_, item)| !item.is_null()).map(|(name, item)| (name, value::text(item).into_owned())).collect()
}

/// A list repeats its name for each item.
pub fn afford_pairs(budget: &Budget, values: &Map) -> Result<()> {
    budget.ensure_room(values.iter().map(|(name, value)| name.len() * value.as_array().map_or(1, Vec::len)).sum(), 3)
}

pub fn form(values: &Map) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs(values)).finish()
}

fn parse_url(budget: &mut Budget, (text, base): (String, Option<String>)) -> Result<Value> {
    let url = base
        .map_or_else(|| Url::parse(&text), |base| Url::parse(&base)?.join(&text))
        .context(|| format!("{text:?} is not a URL"))?;
    budget.ensure_room_for_tree(&text, "&", 2 * budget::VALUE)?;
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
