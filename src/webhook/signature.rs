//! Each sender's signature. All are HMAC-SHA256 over the raw body, except that GitLab sends the secret itself.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::delivery::Delivery;
use crate::clock;
use crate::domain::Scheme;
use crate::error::{Error, Result};

/// How far a signed timestamp may be from now, as in the senders' own libraries.
const TOLERANCE_SECONDS: u64 = 300;

pub fn signature_header(scheme: Scheme) -> &'static str {
    match scheme {
        Scheme::Github => "X-Hub-Signature-256",
        Scheme::Stripe => "Stripe-Signature",
        Scheme::Slack => "X-Slack-Signature",
        Scheme::Standard => "webhook-signature",
        Scheme::Shopify => "X-Shopify-Hmac-Sha256",
        Scheme::Gitlab => "X-Gitlab-Token",
    }
}

/// The error is for the log. The sender must not learn the reason.
pub fn check_signature(scheme: Scheme, delivery: &Delivery, secret: &str) -> Result<()> {
    let name = signature_header(scheme);
    let header = delivery.header(&[&name.to_lowercase()]);
    let header = header.or_else(|| delivery.header(&["svix-signature"]).filter(|_| scheme == Scheme::Standard));
    let header = header.ok_or_else(|| Error::denied(format!("it has no {name} header")))?;

    let timestamp = signed_timestamp(scheme, delivery)?;
    let expected = mac(scheme, delivery, timestamp.unwrap_or_default(), secret)?;
    let is_expected = |signature: Vec<u8>| expected.clone().verify_slice(&signature).is_ok();
    let is_hex = |text: &str| hex::decode(text).is_ok_and(is_expected);
    let is_base64 = |text: &str| BASE64_STANDARD.decode(text).is_ok_and(is_expected);
    // While a secret is being rotated, there is a signature for each.
    let is_valid = match scheme {
        Scheme::Github => header.strip_prefix("sha256=").is_some_and(is_hex),
        Scheme::Stripe => stripe_fields(header, "v1=").any(is_hex),
        Scheme::Slack => header.strip_prefix("v0=").is_some_and(is_hex),
        Scheme::Standard => header.split(' ').filter_map(|part| part.strip_prefix("v1,")).any(is_base64),
        Scheme::Shopify => is_base64(header),
        // Comparing MACs takes the same time wherever the token differs.
        Scheme::Gitlab => is_expected(mac(scheme, delivery, "", header)?.finalize().into_bytes().to_vec()),
    };
    if !is_valid {
        return Err(Error::denied("its signature is wrong"));
    }
    timestamp.map_or(Ok(()), check_age)
}

/// Adds the headers that the sender would, unless the delivery has them.
pub fn sign(scheme: Scheme, delivery: &mut Delivery, secret: &str) -> Result<()> {
    let now = (clock::now() / 1000).to_string();
    let id = clock::random_hex(8);
    let defaults: &[(&str, &String)] = match scheme {
        Scheme::Github => &[("x-github-delivery", &id)],
        Scheme::Stripe => &[],
        Scheme::Slack => &[("x-slack-request-timestamp", &now)],
        Scheme::Standard => &[("webhook-id", &id), ("webhook-timestamp", &now)],
        Scheme::Shopify => &[("x-shopify-webhook-id", &id)],
        Scheme::Gitlab => &[("idempotency-key", &id)],
    };
    for (name, value) in defaults {
        delivery.headers.entry((*name).to_owned()).or_insert_with(|| (*value).clone());
    }
    let timestamp = signed_timestamp(scheme, delivery).ok().flatten().unwrap_or(&now);
    let mac = mac(scheme, delivery, timestamp, secret)?.finalize().into_bytes();
    let signature = match scheme {
        Scheme::Github => format!("sha256={}", hex::encode(mac)),
        Scheme::Stripe => format!("t={timestamp},v1={}", hex::encode(mac)),
        Scheme::Slack => format!("v0={}", hex::encode(mac)),
        Scheme::Standard => format!("v1,{}", BASE64_STANDARD.encode(mac)),
        Scheme::Shopify => BASE64_STANDARD.encode(mac),
        Scheme::Gitlab => secret.to_owned(),
    };
    delivery.headers.entry(signature_header(scheme).to_lowercase()).or_insert(signature);
    Ok(())
}

fn stripe_fields<'a>(header: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    header.split(',').filter_map(move |field| field.trim().strip_prefix(prefix))
}

/// Returns `None` for a scheme that signs none.
fn signed_timestamp(scheme: Scheme, delivery: &Delivery) -> Result<Option<&str>> {
    let timestamp = match scheme {
        Scheme::Github | Scheme::Shopify | Scheme::Gitlab => return Ok(None),
        Scheme::Stripe => delivery.header(&["stripe-signature"]).and_then(|header| stripe_fields(header, "t=").next()),
        Scheme::Slack => delivery.header(&["x-slack-request-timestamp"]),
        Scheme::Standard => delivery.header(&["webhook-timestamp", "svix-timestamp"]),
    };
    timestamp.map(Some).ok_or_else(|| Error::denied("it has no timestamp"))
}

fn mac(scheme: Scheme, delivery: &Delivery, timestamp: &str, secret: &str) -> Result<Hmac<Sha256>> {
    let mut key = secret.as_bytes().to_vec();
    let prefix = match scheme {
        Scheme::Github | Scheme::Shopify | Scheme::Gitlab => String::new(),
        Scheme::Stripe => format!("{timestamp}."),
        Scheme::Slack => format!("v0:{timestamp}:"),
        Scheme::Standard => {
            let decoded = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
            let decoded = decoded.filter(|key| !key.is_empty());
            key = decoded.ok_or_else(|| Error::denied("the secret is not `whsec_` followed by base64"))?;
            let id = delivery.header(&["webhook-id", "svix-id"]);
            format!("{}.{timestamp}.", id.ok_or_else(|| Error::denied("it has no webhook-id header"))?)
        }
    };
    let mac = Hmac::new_from_slice(&key).expect("HMAC takes a key of any length");
    Ok(mac.chain_update(prefix).chain_update(&delivery.body))
}

fn check_age(timestamp: &str) -> Result<()> {
    let seconds: i64 = timestamp.parse().map_err(|_| Error::denied("its timestamp is not a number of seconds"))?;
    let age = (clock::now() / 1000).abs_diff(seconds);
    if age > TOLERANCE_SECONDS {
        return Err(Error::denied(format!(
            "its timestamp is {age} s from now, and at most {TOLERANCE_SECONDS} are allowed"
        )));
    }
    Ok(())
}
