//! Records the tokens that a call to an agent uses, and keeps its caller to `limits.tokens_per_day`.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::clock::{self, Millis};
use crate::domain::{Call, Caller, Event, Limits, Model, TokenUsage};
use crate::error::{Error, Result};
use crate::store::{AuditRow, Store};
use crate::value::json;

const DAY: Millis = 24 * 60 * 60 * 1000;
const BYTES_PER_TOKEN: usize = 4;

pub struct UsageMeter<'a> {
    call: &'a Call,
    store: &'a Arc<Store>,
    /// What providers have reported for this call, by model.
    totals: Mutex<BTreeMap<String, TokenUsage>>,
}

/// Fails if the caller has used up today's tokens. A day begins at midnight UTC.
pub fn check_token_budget(store: &Store, limits: &Limits, caller: &Caller) -> Result<()> {
    let Some(budget) = limits.tokens_per_day else { return Ok(()) };
    let used = store.tokens_used_since(caller, clock::now() / DAY * DAY)?;
    if used < budget {
        return Ok(());
    }
    Err(Error::denied(format!("{} has used {used} tokens today, and the budget is {budget}", caller.name()))
        .hint("it starts again at midnight UTC; to allow more, raise the hub's `limits.tokens_per_day`"))
}

impl<'a> UsageMeter<'a> {
    pub fn new(call: &'a Call, store: &'a Arc<Store>) -> Self {
        Self { call, store, totals: Mutex::default() }
    }

    pub fn check_budget(&self) -> Result<()> {
        check_token_budget(self.store, self.call.context.hub.limits(), &self.call.context.caller)
    }

    /// Records what a provider reported for one request.
    pub fn add(&self, model: &Model, usage: TokenUsage) {
        if usage != TokenUsage::default() {
            *self.totals.lock().entry(model.to_string()).or_default() += usage;
            self.call.context.emit(Event::TokensUsed(usage));
            self.charge(model, usage);
        }
    }

    pub fn total_of(&self, model: &Model) -> TokenUsage {
        self.totals.lock().get(&model.to_string()).copied().unwrap_or_default()
    }

    /// Records a request for which there is no report. Otherwise, hanging up before the end would cost nothing.
    pub fn add_estimate(&self, model: &Model, input_bytes: usize, output_bytes: usize) {
        let [input_tokens, output_tokens] =
            [input_bytes, output_bytes].map(|bytes| bytes.div_ceil(BYTES_PER_TOKEN) as u64);
        self.charge(model, TokenUsage { input_tokens, output_tokens });
    }

    fn charge(&self, model: &Model, usage: TokenUsage) {
        if let Err(error) = self.store.record_token_usage(&self.call.context.caller, &model.to_string(), usage) {
            tracing::error!("the tokens of a request to {model} are not recorded: {error}");
        }
    }

    /// Writes a row for each model to the audit log.
    pub fn write_audit_rows(&self) -> Result<()> {
        for (model, usage) in self.totals.lock().iter() {
            let usage =
                json!({ "model": model, "input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens });
            let mut row = AuditRow::action(&self.call.context.caller, "usage", usage);
            row.parent = Some(self.call.id.clone());
            self.store.record(&row)?;
        }
        Ok(())
    }
}
