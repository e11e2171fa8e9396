//! `jwt`: signing and verifying JSON Web Tokens. The verifier names the algorithm, and a token's header cannot.

use jsonwebtoken::errors::ErrorKind as JwtErrorKind;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, EncodingKey, Header, Validation};
use serde::Deserialize;

use super::Table;
use crate::budget::Budget;
use crate::clock;
use crate::error::{Context, Error, Result};
use crate::value::{self, ByteSize, Bytes, HumanDuration, Map, Value};

const MAX_TOKEN_SIZE: ByteSize = ByteSize(64 << 10);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct SignOptions {
    kid: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct VerifyOptions {
    audience: Option<String>,
    issuer: Option<String>,
    leeway: Option<HumanDuration>,
}

pub fn register(table: &mut Table) {
    table.class("JwtSignOptions", &[("kid?: string", "The key's id, for the token's header.")]);
    table.class(
        "JwtVerifyOptions",
        &[
            ("audience?: string", "What `aud` must contain. A token that has an `aud` is refused without it."),
            ("issuer?: string", "What `iss` must be."),
            ("leeway?: Duration", "How far `exp` and `nbf` may be off. The default is 0."),
        ],
    );
    table.volatile(
        "jwt.sign(claims: table, key: string, algorithm: string, options?: JwtSignOptions): string",
        "A signed token. `key` is a secret for `HS256`, and a private key in PEM for `RS256`, `PS256`, `ES256` \
         or `EdDSA`.",
        sign,
    );
    table.volatile(
        "jwt.verify(token: string, key: string|table, algorithm: string, options?: JwtVerifyOptions): table",
        "The claims of a token that is signed with this key and algorithm, and has not expired. Raises otherwise. \
         `key` is a secret, a public key in PEM, a JWK or a JWK Set.",
        verify,
    );
}

fn algorithm_named(name: &str) -> Result<Algorithm> {
    name.parse().map_err(|_| {
        Error::failed(format!("{name:?} is not a signing algorithm"))
            .hint("use HS, RS or PS with 256, 384 or 512, ES256, ES384 or EdDSA")
    })
}

/// Anyone who has a public key could sign tokens with it as the secret.
fn check_is_secret(key: &[u8]) -> Result<&[u8]> {
    if key.trim_ascii().is_empty() || key.trim_ascii_start().starts_with(b"-----BEGIN") {
        return Err(Error::failed("an HS algorithm needs a shared secret, which is not empty and not in PEM"));
    }
    Ok(key)
}

fn unusable_key(algorithm: Algorithm) -> String {
    format!("the key cannot be used for {algorithm:?}")
}

fn check_size(length: usize) -> Result<()> {
    if length > MAX_TOKEN_SIZE.0 {
        return Err(Error::failed(format!("a token can be at most {MAX_TOKEN_SIZE}")));
    }
    Ok(())
}

fn sign(
    _: &mut Budget,
    (claims, Bytes(key), algorithm, options): (Map, Bytes, String, Option<SignOptions>),
) -> Result<String> {
    let algorithm = algorithm_named(&algorithm)?;
    let key = match algorithm.family() {
        AlgorithmFamily::Hmac => EncodingKey::from_secret(check_is_secret(&key)?),
        AlgorithmFamily::Rsa => EncodingKey::from_rsa_pem(&key),
        AlgorithmFamily::Ec => EncodingKey::from_ec_pem(&key),
        _ => EncodingKey::from_ed_pem(&key),
    };
    let key = key.context(|| unusable_key(algorithm))?;
    let header = Header { kid: options.unwrap_or_default().kid, ..Header::new(algorithm) };
    let token = jsonwebtoken::encode(&header, &with_whole_seconds(claims), &key).context(|| unusable_key(algorithm))?;
    check_size(token.len())?;
    Ok(token)
}

/// `ctx.now()` has a fraction, which many verifiers refuse.
fn with_whole_seconds(mut claims: Map) -> Map {
    for name in ["exp", "nbf", "iat"] {
        if let Some(seconds) = claims.get(name).and_then(Value::as_f64) {
            claims[name] = (seconds.floor() as i64).into();
        }
    }
    claims
}

fn verify(
    _: &mut Budget,
    (token, key, algorithm, options): (String, Value, String, Option<VerifyOptions>),
) -> Result<Map> {
    check_size(token.len())?;
    let token = token.trim();
    let VerifyOptions { audience, issuer, leeway } = options.unwrap_or_default();
    let algorithm = algorithm_named(&algorithm)?;

    let mut validation = Validation::new(algorithm);
    // `check_times` does this, on the clock that a test can set.
    validation.validate_exp = false;
    validation.required_spec_claims.clear();
    if let Some(audience) = audience {
        validation.set_audience(&[audience]);
        validation.required_spec_claims.insert("aud".into());
    }
    if let Some(issuer) = issuer {
        validation.set_issuer(&[issuer]);
        validation.required_spec_claims.insert("iss".into());
    }
    let key = decoding_key(token, key, algorithm)?;
    let claims =
        jsonwebtoken::decode::<Map>(token, &key, &validation).map_err(|error| refusal(&error, algorithm))?.claims;
    check_times(&claims, leeway.map_or(0.0, |leeway| leeway.0.as_secs_f64()))?;
    Ok(claims)
}

fn decoding_key(token: &str, key: Value, algorithm: Algorithm) -> Result<DecodingKey> {
    let key = if key.get("keys").is_some() || key.get("kty").is_some() {
        let jwk: Jwk = value::decode(choose_jwk(token, key, algorithm)?)?;
        DecodingKey::from_jwk(&jwk)
    } else {
        let Bytes(key) = value::decode(key).map_err(|_| Error::failed("the key is not text, a JWK or a JWK Set"))?;
        match algorithm.family() {
            AlgorithmFamily::Hmac => DecodingKey::from_secret(check_is_secret(&key)?),
            AlgorithmFamily::Rsa => DecodingKey::from_rsa_pem(&key),
            AlgorithmFamily::Ec => DecodingKey::from_ec_pem(&key),
            _ => DecodingKey::from_ed_pem(&key),
        }
    };
    let key = key.context(|| unusable_key(algorithm))?;
    if key.family() != algorithm.family() {
        return Err(Error::failed(unusable_key(algorithm)));
    }
    Ok(key)
}

/// Returns the key of a JWK Set that the token's `kid` names.
fn choose_jwk(token: &str, key: Value, algorithm: Algorithm) -> Result<Value> {
    let Some(keys) = key["keys"].as_array() else { return Ok(key) };
    let id = jsonwebtoken::decode_header(token).map_err(|error| refusal(&error, algorithm))?.kid;
    let found = match (id, keys.as_slice()) {
        (Some(id), _) => keys.iter().find(|key| key["kid"] == *id),
        (None, [only]) => Some(only),
        (None, _) => None,
    };
    found.cloned().ok_or_else(|| Error::failed("the token's `kid` names no key of the set"))
}

fn check_times(claims: &Map, leeway: f64) -> Result<()> {
    let time = |name: &str| match claims.get(name) {
        None => Ok(None),
        Some(value) => {
            value.as_f64().map(Some).ok_or_else(|| Error::failed(format!("the token's `{name}` is not a number")))
        }
    };
    let now = clock::now() as f64 / 1000.0;
    if time("exp")?.is_some_and(|expires| now >= expires + leeway) {
        return Err(Error::failed("the token has expired"));
    }
    if time("nbf")?.is_some_and(|begins| now < begins - leeway) {
        return Err(Error::failed("the token is not valid yet"));
    }
    Ok(())
}

fn refusal(error: &jsonwebtoken::errors::Error, algorithm: Algorithm) -> Error {
    Error::failed(match error.kind() {
        JwtErrorKind::InvalidSignature => "the token's signature is wrong".into(),
        JwtErrorKind::InvalidAlgorithm => format!("the token is not signed with {algorithm:?}"),
        JwtErrorKind::InvalidAudience => "the token's `aud` does not contain the given `audience`".into(),
        JwtErrorKind::InvalidIssuer => "the token's `iss` is not the given `issuer`".into(),
        JwtErrorKind::MissingRequiredClaim(name) => format!("the token has no `{name}`"),
        _ => format!("this is not a token that is signed with {algorithm:?}"),
    })
}
