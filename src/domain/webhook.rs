//! A flow's `webhook`.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;

use super::Call;
use crate::error::Result;
use crate::value::Value;

pub struct Webhook {
    /// The name of the variable that has the secret.
    pub secret: String,
    pub verification: Verification,
}

pub enum Verification {
    Scheme(Scheme),
    Script(Arc<dyn Verifier>),
}

/// The senders whose signatures the hub knows.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    #[default]
    Github,
    Stripe,
    Slack,
    Standard,
    Shopify,
    Gitlab,
}

/// A webhook's `verify`. It has no effects.
#[async_trait]
pub trait Verifier: Send + Sync {
    async fn verify(&self, call: Arc<Call>, request: Value, secret: String) -> Result<Value>;
}
