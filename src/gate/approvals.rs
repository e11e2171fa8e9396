//! How an approval is asked for, spent and refunded.
//!
//! **Asking.** Each approval rule that applies to a call makes an [`ApprovalRequest`]. Its *fingerprint* is a hash of
//! the caller, the tool's version and the exact arguments. If the store has no unspent approval with that fingerprint,
//! it creates a pending one. The call then ends with an error of kind `Held`. Nothing waits in memory: after a person has
//! decided, the caller repeats the call, or the run repeats its step.
//!
//! **Spending.** The repeated call has the same fingerprints, so it finds those approvals. If all are approved, the
//! store marks them as spent in one transaction, and the handler runs. So an approval allows one call, even if two
//! processes race for it. The ids go into `Call::spent_approvals`, and pass to the parent when a nested call succeeds.
//!
//! **Refunding.** If a nested call is held, the call around it is held too, and later runs again from the beginning.
//! It will need the approvals that it has spent, so [`Gate::refund_or_fail_if_held`] refunds them. If it has already changed
//! something, running it again would repeat the change, so it fails instead and nothing is refunded.
//!
//! **Deferring.** The approvals of a tool that an override wraps are asked for later, when the arguments are final.
//! See [`DeferredApproval`].

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::Gate;
use super::secret_arguments::redact_secret_arguments;
use crate::catalog::{Chain, Layer};
use crate::domain::{ApprovalRule, Call, DeferredApproval, Event, Principal};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{ApprovalOutcome, ApprovalRequest};
use crate::value::{Value, digest, json};

/// What to do with a call that was neither held nor rejected.
pub(super) enum Clearance {
    /// It needs no approval, or its approvals are now spent.
    Proceed,
    /// It needs an approval, which a dry run does not ask for.
    SkipInDryRun,
}

impl Gate {
    /// Spends the approvals that guard `layers`. Fails with `Held` while one is pending.
    ///
    /// For a `base` call, `calling_override` is the override's call. This call takes over its deferred approvals.
    pub(super) async fn require_approvals(
        &self,
        chain: &Chain<'_>,
        call: &Arc<Call>,
        layers: RangeInclusive<usize>,
        args: &Value,
        calling_override: Option<&Arc<Call>>,
    ) -> Result<Clearance> {
        let mut requests = approval_requests(chain, call, layers, args).await?;
        if let Some(calling_override) = calling_override {
            let mut deferred = calling_override.deferred_approval.lock();
            requests.retain(|request| !deferred.take_spent(&request.fingerprint));
        }
        let clearance = if call.context.dry_run && !requests.is_empty() {
            let change = &format!("call \"{}\", which needs approval", call.tool);
            call.context.emit(Event::ChangeSkipped { change });
            Clearance::SkipInDryRun
        } else {
            self.spend_or_hold(call, &requests)?;
            Clearance::Proceed
        };
        // This comes last, so that an override that catches a rejection still needs the approval.
        if let Some(calling_override) = calling_override {
            calling_override.deferred_approval.lock().pass_to_base();
        }
        Ok(clearance)
    }

    /// Spends the approvals of the layers that an override wraps, if it has not called `base`. They are asked for with
    /// the arguments that the override itself got.
    pub async fn spend_deferred_approvals(&self, call: &Arc<Call>) -> Result<()> {
        let Some(args) = call.deferred_approval.lock().due_arguments().cloned() else { return Ok(()) };
        let Some(chain) = self.catalog.resolve(&call.tool, &call.context.caller) else { return Ok(()) };
        let requests = approval_requests(&chain, call, 0..=call.layer - 1, &args).await?;
        self.spend_or_hold(call, &requests)?;
        let fingerprints = requests.into_iter().map(|request| request.fingerprint).collect();
        *call.deferred_approval.lock() = DeferredApproval::Spent { fingerprints };
        Ok(())
    }

    /// Returns the error that `call` ends with, given the error from inside it. A call that is held will run again
    /// from the beginning, so the approvals that it has spent are refunded.
    pub fn refund_or_fail_if_held(&self, call: &Call, error: Error) -> Error {
        if error.kind() != ErrorKind::Held {
            return error;
        }
        // A run that was started without a stable key resumes by itself, so the call that started it is not repeated.
        if error.run().is_some() && call.stable_key.get().is_none() {
            return error.with_approvals_needed(Vec::new());
        }
        if call.has_changed() {
            return held_after_change_error(call, &error);
        }
        let spent_ids = std::mem::take(&mut *call.spent_approvals.lock());
        if spent_ids.is_empty() {
            return error;
        }
        match self.store.refund_approvals(&spent_ids) {
            Ok(()) => {
                let needed = [error.approvals_needed(), &spent_ids].concat();
                error.with_approvals_needed(needed)
            }
            Err(refund_error) => refund_error,
        }
    }

    /// Spends all of the approvals or none. Those that do not exist yet are created as pending.
    fn spend_or_hold(&self, call: &Call, requests: &[ApprovalRequest]) -> Result<()> {
        if requests.is_empty() {
            return Ok(());
        }
        match self.store.spend_approvals(requests)? {
            ApprovalOutcome::Approved(approvals) => {
                // If the call is refunded and runs again, it spends the same approval and so has the same key.
                call.stable_key.get_or_init(|| approvals[0].id.clone());
                call.spent_approvals.lock().extend(approvals.into_iter().map(|approval| approval.id));
                Ok(())
            }
            ApprovalOutcome::Pending(pending) => {
                for approval in &pending {
                    // If the `notify` tool needs an approval itself, notifying of that would never end.
                    if approval.is_new && approval.caller.principal != Principal::notifier() {
                        call.context.hub.notify("approval", approval.notification_text(), &approval.id);
                    }
                }
                let error = pending[0].held_error(call.resuming_conversation().is_some());
                Err(error.with_approvals_needed(pending.into_iter().map(|approval| approval.id).collect()))
            }
            ApprovalOutcome::Refused(reason) => Err(reason),
        }
    }
}

fn held_after_change_error(call: &Call, held: &Error) -> Error {
    let tool = &call.tool;
    Error::failed(format!("\"{tool}\" had already made a change when a nested call had to wait ({})", held.message()))
        .at(held.location().cloned())
        .hint("split the work: make the call that needs approval first, or give it a step of its own in a flow")
}

/// Returns a request for each rule of `layers` that applies to `args`, without duplicates.
async fn approval_requests<'a>(
    chain: &Chain<'a>,
    call: &'a Arc<Call>,
    layers: RangeInclusive<usize>,
    args: &Value,
) -> Result<Vec<ApprovalRequest<'a>>> {
    let mut requests: Vec<ApprovalRequest> = Vec::new();
    let approvals: Vec<_> = chain.approvals().filter(|approval| layers.contains(&approval.layer)).collect();
    for approval in approvals {
        if rule_applies(approval.rule, call, args).await? {
            let request = approval_request(chain.layer(approval.layer), approval.rule, call, args);
            if requests.iter().all(|other| other.fingerprint != request.fingerprint) {
                requests.push(request);
            }
        }
    }
    Ok(requests)
}

/// Evaluates the rule's `when`. One that fails counts as true, so that a bug in it never lets a call through.
async fn rule_applies(rule: &ApprovalRule, call: &Arc<Call>, args: &Value) -> Result<bool> {
    let Some(when) = &rule.when else { return Ok(true) };
    let result = when.evaluate(call.clone(), args.clone()).await;
    call.check()?;
    Ok(result.unwrap_or_else(|error| {
        let error = call.context.mask.error(error);
        call.warn(format_args!("`when` of \"{}\" failed, so the call needs approval: {error}", call.tool));
        true
    }))
}

fn approval_request<'a>(layer: Layer, rule: &'a ApprovalRule, call: &'a Call, args: &Value) -> ApprovalRequest<'a> {
    let context = &call.context;
    let fingerprint = fingerprint(layer, rule, call, args);
    // An outermost call's secret arguments must not mask its other arguments from the approver.
    let mask = if call.parent.is_none() { context.mask.without_arguments() } else { context.mask.clone() };
    let redacted = redact_secret_arguments(layer.self_and_bases().map(Layer::tool), &mask, args);
    ApprovalRequest {
        fingerprint,
        is_secret: !redacted.secrets.is_empty() || mask.value(args.clone()) != *args,
        caller: &context.caller,
        tool: &call.tool,
        step: None,
        source: layer.tool().source.label(),
        args: redacted.args,
        by: rule.by.as_deref(),
        within: rule.within,
        run: context.run_id(),
        call: &call.id,
    }
}

/// Hashes everything that an approval is bound to. If any of it differs, the call needs another approval.
/// Fingerprints are stored, so a change to this list would void the approvals that are unspent.
fn fingerprint(layer: Layer, rule: &ApprovalRule, call: &Call, args: &Value) -> String {
    let caller = &call.context.caller;
    let versions: Vec<_> = layer.self_and_bases().map(|layer| &layer.tool().source.version).collect();
    // Two steps of one run that make the same call need an approval each.
    let step_key = if call.context.run.is_some() { call.self_and_ancestors().last().map(Call::key) } else { None };
    let mut bound_to =
        json!([caller.name(), caller.agent, caller.team, caller.flow, step_key, call.tool, versions, rule.by, args]);
    bound_to.sort_all_objects();
    digest([bound_to.to_string()])
}
