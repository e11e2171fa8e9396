//! Keeping the arguments that a schema marks `:secret()` out of audit rows and approvals.

use std::sync::Arc;

use crate::domain::Tool;
use crate::schema::Schema;
use crate::secrets::{Mask, Secrets};
use crate::value::{self, Value};

pub(super) struct RedactedArguments {
    /// The arguments with a placeholder for each secret. They are safe to show and to store.
    pub args: Value,
    /// The values that the placeholders replaced.
    pub secrets: Vec<Value>,
}

impl RedactedArguments {
    /// Counts the values that are long enough to be masked, also inside arrays and objects.
    pub fn secret_count(&self) -> usize {
        self.secrets.iter().map(count_maskable_values).sum()
    }
}

pub(super) fn has_secret_params(tools: &[Arc<Tool>]) -> bool {
    param_schemas(tools).any(Schema::has_secrets)
}

/// Replaces each argument that any of `tools` marks `:secret()`, and applies `mask` to the rest.
/// The secrets do not mask the other arguments, or a caller could hide an amount by passing it as the password too.
pub(super) fn redact_secret_arguments<'a>(
    tools: impl Iterator<Item = &'a Tool>,
    mask: &Mask,
    args: &Value,
) -> RedactedArguments {
    let mut args = args.clone();
    let mut secrets = Vec::new();
    for params in tools.filter_map(|tool| tool.params.as_ref()).filter(|params| params.has_secrets()) {
        params.prepare(&mut args);
        params.visit_secrets(&mut args, &mut |secret| secrets.extend(take_secret(secret)));
    }
    RedactedArguments { args: mask.value(args), secrets }
}

/// Like [`redact_secret_arguments`], for arguments that have not been validated. If they match no schema, a secret may
/// be under a wrong name or type, so more of them is redacted.
pub(super) fn redact_unvalidated_arguments(tools: &[Arc<Tool>], mask: &Mask, args: &Value) -> RedactedArguments {
    let mut redacted = redact_secret_arguments(tools.iter().map(Arc::as_ref), mask, args);
    if !param_schemas(tools).any(|params| matches_schema(params, args)) {
        for params in param_schemas(tools).filter(|params| params.has_secrets()) {
            params.visit_possible_secrets(&mut redacted.args, &mut |part| redacted.secrets.extend(take_secret(part)));
        }
    }
    redacted
}

fn param_schemas(tools: &[Arc<Tool>]) -> impl Iterator<Item = &Schema> {
    tools.iter().filter_map(|tool| tool.params.as_deref())
}

fn matches_schema(params: &Schema, args: &Value) -> bool {
    let mut args = args.clone();
    params.prepare(&mut args);
    params.check(&args).is_ok()
}

/// Replaces `part` with the placeholder. Returns what was there, unless that was the placeholder already.
fn take_secret(part: &mut Value) -> Option<Value> {
    let secret = std::mem::replace(part, Mask::placeholder());
    if secret == Mask::placeholder() { None } else { Some(secret) }
}

fn count_maskable_values(secret: &Value) -> usize {
    value::leaves(secret).into_iter().filter(|leaf| value::text(leaf).len() >= Secrets::MIN_LENGTH).count()
}
