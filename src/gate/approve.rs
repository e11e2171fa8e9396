//! Holding a call until its approvals are granted.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::Gate;
use crate::catalog::{Chain, LayerApproval};
use crate::domain::{Call, DeferredApproval, Event, Principal};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{ApprovalOutcome, ApprovalRequest};
use crate::value::{Value, digest, json};

impl Gate {
    /// Spends the approvals that guard `layers`, and says whether to go on: a dry run stops at one.
    /// `wrapper` is the override whose `base` this is. From here on, this call answers for what it owed.
    pub(super) async fn approve(
        &self,
        chain: &Chain<'_>,
        call: &Arc<Call>,
        layers: RangeInclusive<usize>,
        args: &Value,
        wrapper: Option<&Arc<Call>>,
    ) -> Result<bool> {
        let mut asks = self.asks(chain, call, layers, args).await?;
        if let Some(wrapper) = wrapper {
            let mut deferred = wrapper.deferred_approval.lock();
            deferred.pass_to_base();
            asks.retain(|ask| !deferred.take_spent(&ask.fingerprint));
        }
        if call.context.dry_run && !asks.is_empty() {
            call.context.emit(Event::Skipped { change: &format!("call \"{}\", which needs approval", call.tool) });
            return Ok(false);
        }
        self.spend(call, &asks).map(|()| true)
    }

    /// Asks, with an override's own arguments, for the approvals of what it wraps and has not called.
    pub async fn spend_deferred_approvals(&self, call: &Arc<Call>) -> Result<()> {
        let Some(args) = call.deferred_approval.lock().due_arguments().cloned() else { return Ok(()) };
        let Some(chain) = self.catalog.resolve(&call.tool, &call.context.caller) else { return Ok(()) };
        let asks = self.asks(&chain, call, 0..=call.layer - 1, &args).await?;
        self.spend(call, &asks)?;
        let fingerprints = asks.into_iter().map(|ask| ask.fingerprint).collect();
        *call.deferred_approval.lock() = DeferredApproval::Spent { fingerprints };
        Ok(())
    }

    /// A call that is held starts again from its top, so it gets back the approvals that it had spent.
    pub fn propagate_wait(&self, call: &Call, error: Error) -> Error {
        // A run that a plain call started goes on by itself, so that call is not to be repeated.
        if error.kind() != ErrorKind::Held || (error.run().is_some() && call.stable_key.get().is_none()) {
            return error;
        }
        if call.has_changed() {
            return Error::failed(format!(
                "it had already changed something when a call in it was held ({})",
                error.message()
            ))
            .at(error.location().cloned())
            .hint("split the work: make the call that needs approval first, or give it a step of its own in a flow");
        }
        let spent = std::mem::take(&mut *call.spent_approvals.lock());
        if spent.is_empty() { error } else { self.store.refund_approvals(&spent).err().unwrap_or(error) }
    }

    async fn asks<'a>(
        &self,
        chain: &Chain<'a>,
        call: &'a Arc<Call>,
        layers: RangeInclusive<usize>,
        args: &Value,
    ) -> Result<Vec<ApprovalRequest<'a>>> {
        let mut asks: Vec<ApprovalRequest> = Vec::new();
        let rules: Vec<_> = chain.approvals().filter(|guarded| layers.contains(&guarded.layer)).collect();
        for guarded in rules {
            if applies(&guarded, call, args).await? {
                let ask = ask(chain, &guarded, call, args);
                if asks.iter().all(|other| other.fingerprint != ask.fingerprint) {
                    asks.push(ask);
                }
            }
        }
        Ok(asks)
    }

    fn spend(&self, call: &Call, asks: &[ApprovalRequest]) -> Result<()> {
        if asks.is_empty() {
            return Ok(());
        }
        match self.store.spend_approvals(asks)? {
            ApprovalOutcome::Granted(approvals) => {
                call.stable_key.get_or_init(|| approvals[0].id.clone());
                call.spent_approvals.lock().extend(approvals.into_iter().map(|approval| approval.id));
                Ok(())
            }
            ApprovalOutcome::Waiting(approvals) => {
                // If the tool that tells of approvals needs one itself, telling of that would never end.
                for new in approvals
                    .iter()
                    .filter(|approval| approval.is_new && approval.caller.principal != Principal::notifier())
                {
                    call.context.hub.notify("approval", new.notification_text(), &new.id);
                }
                Err(approvals[0].held_error())
            }
            ApprovalOutcome::Refused(reason) => Err(reason),
        }
    }
}

/// A `when` that fails asks for approval, so that a mistake in it never lets a call through.
async fn applies(guarded: &LayerApproval<'_>, call: &Arc<Call>, args: &Value) -> Result<bool> {
    let Some(when) = &guarded.rule.when else { return Ok(true) };
    let answer = when.evaluate(call.clone(), args.clone()).await;
    call.check()?;
    Ok(answer.unwrap_or_else(|error| {
        tracing::warn!(
            "`when` of \"{}\" failed, so the call needs approval: {}",
            call.tool,
            call.context.mask.error(error)
        );
        true
    }))
}

fn ask<'a>(chain: &Chain, guarded: &LayerApproval<'a>, call: &'a Call, args: &Value) -> ApprovalRequest<'a> {
    let (context, layer) = (&call.context, chain.layer(guarded.layer));
    let caller = &*context.caller;
    let versions: Vec<_> = layer.self_and_bases().map(|layer| &layer.tool().source.version).collect();
    // Two steps of one run that make the same call need an approval each.
    let step = context.run.as_ref().and(call.self_and_ancestors().last()).map(Call::key);
    let mut bound_to = json!([
        caller.name(),
        caller.agent,
        caller.team,
        caller.flow,
        step,
        call.tool,
        versions,
        guarded.rule.by,
        args
    ]);
    bound_to.sort_all_objects();

    let mask = if call.parent.is_none() { context.mask.without_arguments() } else { context.mask.clone() };
    let (shown, secrets) =
        super::record::hide_secret_arguments(layer.self_and_bases().map(|layer| layer.tool()), &mask, args);
    ApprovalRequest {
        fingerprint: digest([bound_to.to_string()]),
        is_secret: !secrets.is_empty() || mask.value(args.clone()) != *args,
        caller,
        tool: &call.tool,
        step: None,
        source: layer.tool().source.label(),
        args: shown,
        by: guarded.rule.by.as_deref(),
        within: guarded.rule.within,
        run: context.run_id(),
    }
}
