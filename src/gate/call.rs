//! The stages of a call, from its limits to its result.
//!
//! Two layers of the chain matter here. The *entry layer* is the definition that is called: the top one, or the next
//! one down for a `base` call. The *handler layer* is the nearest one, from there down, that has a `run`.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Gate;
use super::approvals::Clearance;
use super::audit::CallRecord;
use super::execution::HandlerExecution;
use super::source::CallSource;
use crate::catalog::{Chain, Layer};
use crate::domain::{Call, DeferredApproval, Event, Origin, Output, RequestContext};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{self, Value};

/// How long a cancelled or timed-out handler gets to end its programs and record its nested calls.
const STOP_TIMEOUT: Duration = Duration::from_millis(250);

impl Gate {
    /// Makes a call, and writes its audit row before it returns.
    pub async fn call(&self, source: CallSource<'_>, name: &str, args: Value) -> Result<Output> {
        let mut record = CallRecord::begin(self, &source, name);
        if let CallSource::Outside { context, .. } = &source {
            context.emit(Event::CallStarted { id: record.id() });
        }
        let has_concurrent_calls = matches!(source, CallSource::Outside { in_flight: 1.., .. });
        let result = self.check_and_run(source, name, args, &mut record).await;
        record.finish(result, has_concurrent_calls).await
    }

    async fn check_and_run(
        &self,
        source: CallSource<'_>,
        name: &str,
        mut args: Value,
        record: &mut CallRecord<'_>,
    ) -> Result<Output> {
        record.set_arguments(name, &args);
        self.store.check_available()?;
        self.check_limits(&source, &args)?;

        let chain = self.authorize(&source, name, record)?;
        let entry_layer = find_entry_layer(&source, &chain)?;
        let (handler_layer, handler) =
            entry_layer.nearest_handler().ok_or_else(|| Error::failed(format!("\"{name}\" has no `run`")))?;
        record.set_definition(entry_layer);
        record.check_secret_count()?;

        validate_arguments(&chain, entry_layer, handler_layer, &mut args)
            .map_err(|error| error.about(format_args!("wrong arguments for \"{name}\"")))?;

        let mut call = self.new_call(&source, name, &args, entry_layer, handler_layer, record);
        call.is_subject_to_approval = chain.approvals().next().is_some();
        let call = Arc::new(call);
        record.set_call(&call, &args);
        let is_guarded = chain.permissions().next().is_some() || call.is_subject_to_approval;
        // A run outlives a crash of the call that starts it.
        if is_guarded || *chain.origin() == Origin::Flow {
            record.write_ahead()?;
        }

        // The layers down to the handler's get these arguments, so their approvals are needed now. The handler
        // chooses the arguments of the layers below it, so their approvals are deferred.
        let layers = handler_layer.index..=entry_layer.index;
        match self.require_approvals(&chain, &call, layers, &args, source.calling_override()).await? {
            Clearance::Proceed => {}
            Clearance::SkipInDryRun => return Ok(Output::default()),
        }
        if chain.approvals().any(|approval| approval.layer < handler_layer.index) {
            *call.deferred_approval.lock() = DeferredApproval::Due(args.clone());
        }

        let is_override = handler_layer.tool().is_override;
        let execution = HandlerExecution { handler: &**handler, is_override, call: call.clone(), args };
        let mut result = run_until_stopped(&call, call.perform(execution)).await;
        // An override that never called `base` still needs the approvals before its result is returned.
        if result.is_ok()
            && let Err(error) = self.spend_deferred_approvals(&call).await
        {
            result = Err(error);
        }
        match result {
            Ok(output) => self.finish_successful_call(&call, &chain, entry_layer, output),
            Err(error) => Err(self.finish_failed_call(&call, &chain, error)),
        }
    }

    fn check_limits(&self, source: &CallSource, args: &Value) -> Result<()> {
        let limits = &self.catalog.settings.limits;
        match source {
            CallSource::Outside { in_flight, .. } if *in_flight >= limits.calls => {
                Err(limit_error("calls", format!("the hub is busy with {} calls; try again", limits.calls)))
            }
            CallSource::Nested(parent) | CallSource::AskAgent(parent, _) if parent.depth >= limits.nested => {
                Err(limit_error("nested", format!("calls are nested more than {} deep", limits.nested)))
            }
            _ if value::size(args).is_none() => {
                Err(Error::invalid(format!("the arguments are nested more than {} deep", value::MAX_DEPTH)))
            }
            _ => Ok(()),
        }
    }

    /// Resolves `name` if the caller may call it. The audit row gets the true reason for a refusal, which may be more
    /// than the caller is allowed to learn.
    fn authorize(&self, source: &CallSource, name: &str, record: &mut CallRecord) -> Result<Chain<'_>> {
        let parent = source.parent().map(Arc::as_ref);
        let policy = self.policy(&source.context().caller).for_kind(source.kind()).nested_in(parent);
        let decision = match source {
            CallSource::Base(_) => policy.check_permissions(name),
            _ => policy.authorize(name),
        };
        decision.map_err(|refusal| {
            let error = policy.error_for_caller(name, &refusal);
            record.set_refusal(refusal.into_reason());
            error
        })
    }

    fn new_call(
        &self,
        source: &CallSource,
        name: &str,
        args: &Value,
        entry_layer: Layer,
        handler_layer: Layer,
        record: &CallRecord,
    ) -> Call {
        let timeout = entry_layer.inherited(|tool| tool.timeout).unwrap_or(self.catalog.settings.limits.timeout.0);
        let (cancel, stable_key) = match source {
            CallSource::Outside { cancel, key, .. } => (CancellationToken::clone(cancel), key.clone()),
            CallSource::Nested(parent)
            | CallSource::AskAgent(parent, _)
            | CallSource::Database(parent)
            | CallSource::Base(parent) => (parent.cancel.child_token(), parent.child_key(name, args)),
        };
        let id = record.id().to_owned();
        let mut call = Call::new(id, source.context().clone(), source.parent().cloned(), cancel, timeout);
        if let Origin::Agent(target) = &handler_layer.tool().origin {
            let caller = Arc::new(target.caller_for(&call.context.caller));
            call.context = Arc::new(RequestContext { caller, ..RequestContext::clone(&call.context) });
            call.agent_options = Some(source.agent_options());
        }
        call.tool = name.to_owned();
        call.span = record.span.clone();
        call.layer = handler_layer.index;
        call.file.clone_from(&handler_layer.tool().source.location.file);
        if let Some(uses) = entry_layer.inherited(|tool| tool.uses.clone()) {
            call.uses = uses;
        }
        call.params = Some(handler_layer.params().clone());
        call.restricted = entry_layer.is_restricted();
        call.stable_key = stable_key.map(Into::into).unwrap_or_default();
        call
    }

    fn finish_successful_call(
        &self,
        call: &Call,
        chain: &Chain,
        entry_layer: Layer,
        mut output: Output,
    ) -> Result<Output> {
        // If the parent is held later, it refunds these together with the ones that it spent itself.
        if let Some(parent) = &call.parent {
            parent.spent_approvals.lock().append(&mut call.spent_approvals.lock());
        }
        self.catalog.settings.limits.check_result(&output.value)?;
        if !is_relayed(call, chain) {
            output.relayed_fields = None;
        }
        validate_result(entry_layer, &mut output)?;
        Ok(output)
    }

    /// Truncates the error, and refunds approvals if the call is held. A flow's error is returned unchanged.
    fn finish_failed_call(&self, call: &Call, chain: &Chain, error: Error) -> Error {
        if *chain.origin() == Origin::Flow {
            return error;
        }
        let limits = &self.catalog.settings.limits;
        let is_relayable = |response: &&Value| is_relayed(call, chain) && limits.check_result(response).is_ok();
        let response = error.relayed_response().filter(is_relayable).cloned();
        let error = limits.truncate_error(error, &call.context.mask).with_relayed_response(response);
        self.refund_or_fail_if_held(call, error)
    }
}

/// Whether the result may be a server's own, on its way straight to the hub's client.
fn is_relayed(call: &Call, chain: &Chain) -> bool {
    call.parent.is_none() && matches!(chain.origin(), Origin::Connector { .. })
}

fn limit_error(setting: &str, message: String) -> Error {
    Error::failed(message).hint(format!("to allow more, raise the hub's `limits.{setting}`"))
}

fn find_entry_layer<'a>(source: &CallSource, chain: &'a Chain) -> Result<Layer<'a>> {
    let Some(override_call) = source.calling_override() else { return Ok(chain.top()) };
    chain.layer(override_call.layer).base().ok_or_else(|| Error::failed("only an override has a `base`"))
}

/// An override without a `run` may narrow `params`, but the inherited `run` still gets what it declared.
///
/// An MCP server validates its own arguments and fills in its own defaults. The hub does that too only where a
/// script decides by them.
fn validate_arguments(chain: &Chain, entry_layer: Layer, handler_layer: Layer, args: &mut Value) -> Result<()> {
    if handler_layer.tool().handler.as_ref().is_some_and(|handler| handler.validates_arguments())
        && entry_layer.self_and_bases().map(Layer::tool).all(|tool| !tool.is_override || tool.is_only_guards())
        && chain.approvals().all(|approval| approval.rule.when.is_none())
        && args.is_object()
    {
        entry_layer.params().coerce_types(args);
        return Ok(());
    }
    for layer in entry_layer.self_and_bases().take_while(|layer| layer.index >= handler_layer.index) {
        layer.params().prepare(args);
        layer.params().check(args)?;
    }
    Ok(())
}

/// Checks a value against the tool's `returns`. An output that has content blocks is not checked.
fn validate_result(entry_layer: Layer, output: &mut Output) -> Result<()> {
    let Some(returns) = entry_layer.inherited(|tool| tool.returns.as_ref()) else { return Ok(()) };
    if output.content.is_some() {
        return Ok(());
    }
    returns.prepare(&mut output.value);
    returns.check(&output.value).map_err(|error| {
        let location = entry_layer.tool().source.location.clone();
        error.with_kind(ErrorKind::Failed).about("the result does not match `returns`").at(location)
    })
}

/// Runs `work` until it ends, or until `STOP_TIMEOUT` after the call is cancelled or times out.
async fn run_until_stopped(call: &Call, work: impl Future<Output = Result<Output>>) -> Result<Output> {
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        result = &mut work => result,
        reason = call.stopped() => match tokio::time::timeout(STOP_TIMEOUT, work).await {
            Ok(result) => result,
            Err(_) => Err(reason),
        },
    }
}
