//! The one path of every call: resolve, permit, validate, approve, run, record.

mod approve;
mod execution;
mod metrics;
mod record;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use metrics::Metrics;

use crate::access::{Permissions, Policy};
use crate::catalog::{Catalog, Chain, Layer};
use crate::domain::{AgentOptions, Call, Caller, DeferredApproval, DefinitionKind, Origin, Output, RequestContext};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Store;
use crate::value::{self, Value};
use execution::Execution;
use record::CallRecord;

/// How long a stopped handler gets to end its programs and record its nested calls.
const WINDING_DOWN: Duration = Duration::from_millis(250);

pub struct Gate {
    pub catalog: Arc<Catalog>,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
}

/// Where a call comes from.
pub enum CallSource<'a> {
    Outside {
        context: Arc<RequestContext>,
        /// The call's own, which nothing else uses.
        cancel: &'a CancellationToken,
        key: Option<String>,
        /// How many other outermost calls and runs are under way.
        in_flight: usize,
        kind: DefinitionKind,
        agent_options: AgentOptions,
    },
    Nested(&'a Arc<Call>),
    /// A script's `ctx.ask`.
    Asking(&'a Arc<Call>, AgentOptions),
    /// An override's `base`.
    Base(&'a Arc<Call>),
}

impl CallSource<'_> {
    fn parent(&self) -> Option<&Arc<Call>> {
        match self {
            Self::Outside { .. } => None,
            Self::Nested(parent) | Self::Asking(parent, _) | Self::Base(parent) => Some(parent),
        }
    }

    fn context(&self) -> &Arc<RequestContext> {
        match self {
            Self::Outside { context, .. } => context,
            Self::Nested(parent) | Self::Asking(parent, _) | Self::Base(parent) => &parent.context,
        }
    }
}

impl Gate {
    pub async fn call(&self, entry: CallSource<'_>, name: &str, args: Value) -> Result<Output> {
        let mut record = CallRecord::begin(self, entry.context().clone(), entry.parent(), name);
        let among_others = matches!(entry, CallSource::Outside { in_flight: 1.., .. });
        let result = self.pass(entry, name, args, &mut record).await;
        record.end(result, among_others).await
    }

    async fn pass(
        &self,
        entry: CallSource<'_>,
        name: &str,
        mut args: Value,
        record: &mut CallRecord<'_>,
    ) -> Result<Output> {
        let caller = &entry.context().caller;
        record.arguments(name, &args);
        self.store.check_not_lost()?;
        self.within_limits(&entry, &args)?;

        let chain = self.permit(&entry, caller, name, record)?;
        let layer = match &entry {
            CallSource::Base(from) => {
                chain.layer(from.layer).base().ok_or_else(|| Error::failed("only an override has a `base`"))?
            }
            _ => chain.top(),
        };
        let (runner, handler) =
            layer.nearest_handler().ok_or_else(|| Error::failed(format!("\"{name}\" has no `run`")))?;
        record.resolved(layer);
        record.check_secret_count()?;

        validate(layer, runner, &mut args)
            .map_err(|error| error.about(format_args!("wrong arguments for \"{name}\"")))?;

        let call = Arc::new(self.prepare(&entry, name, &args, layer, runner, record));
        record.running(&call);
        if chain.permissions().next().is_some() || chain.approvals().next().is_some() {
            record.write_ahead()?;
        }
        let wrapper = if let CallSource::Base(from) = entry { Some(from) } else { None };
        if !self.approve(&chain, &call, runner.index..=layer.index, &args, wrapper).await? {
            return Ok(Output::default());
        }
        if chain.approvals().any(|guarded| guarded.layer < runner.index) {
            *call.deferred_approval.lock() = DeferredApproval::Due(args.clone());
        }

        let execution =
            Execution { handler: &**handler, is_override: runner.tool().is_override, call: call.clone(), args };
        let mut result = until_stopped(&call, call.perform(execution)).await;
        if result.is_ok() {
            result = self.spend_deferred_approvals(&call).await.and(result);
        }
        self.conclude(&call, &chain, layer, result)
    }

    pub fn permissions<'a>(&'a self, caller: &'a Caller) -> Permissions<'a> {
        Permissions::new(caller, &self.catalog.settings.restricted_surfaces, &*self.store)
    }

    pub fn policy<'gate: 'caller, 'caller>(&'gate self, caller: &'caller Caller) -> Policy<'gate, 'caller> {
        Policy::new(&self.catalog, self.permissions(caller))
    }

    fn permit(&self, entry: &CallSource, caller: &Caller, name: &str, record: &mut CallRecord) -> Result<Chain<'_>> {
        let kind = if let CallSource::Outside { kind, .. } = entry { *kind } else { DefinitionKind::Tool };
        let policy = self.policy(caller).for_kind(kind).nested_in(entry.parent().map(Arc::as_ref));
        let decision =
            if let CallSource::Base(_) = entry { policy.check_permissions(name) } else { policy.authorize(name) };
        decision.map_err(|refusal| {
            let error = policy.error_for_caller(name, &refusal);
            record.refused(refusal.into_reason());
            error
        })
    }

    fn within_limits(&self, entry: &CallSource, args: &Value) -> Result<()> {
        let limits = &self.catalog.settings.limits;
        let past =
            |what: String, limit: &str| Err(Error::failed(what).hint(format!("the hub's `limits.{limit}` sets this")));
        match entry {
            CallSource::Outside { in_flight, .. } if *in_flight >= limits.calls => {
                past(format!("the hub is busy with {} calls; try again", limits.calls), "calls")
            }
            CallSource::Nested(from) | CallSource::Asking(from, _) if from.depth >= limits.nested => {
                past(format!("calls are nested over {} deep", limits.nested), "nested")
            }
            _ if value::size(args).is_none() => {
                Err(Error::invalid(format!("the arguments nest over {} deep", value::MAX_DEPTH)))
            }
            _ => Ok(()),
        }
    }

    fn prepare(
        &self,
        entry: &CallSource,
        name: &str,
        args: &Value,
        layer: Layer,
        runner: Layer,
        record: &CallRecord,
    ) -> Call {
        let timeout = layer.inherited(|tool| tool.timeout).unwrap_or(self.catalog.settings.limits.timeout.0);
        let (cancel, key) = match entry {
            CallSource::Outside { cancel, key, .. } => (CancellationToken::clone(cancel), key.clone()),
            CallSource::Nested(from) | CallSource::Asking(from, _) | CallSource::Base(from) => {
                (from.cancel.child_token(), from.child_key(name, args))
            }
        };
        let mut call =
            Call::new(record.id().to_owned(), entry.context().clone(), entry.parent().cloned(), cancel, timeout);
        if let Origin::Agent(target) = &runner.tool().origin {
            let caller = Arc::new(target.caller_for(&call.context.caller));
            call.context = Arc::new(RequestContext { caller, ..RequestContext::clone(&call.context) });
            call.agent_options = Some(match entry {
                CallSource::Outside { agent_options, .. } | CallSource::Asking(_, agent_options) => {
                    agent_options.clone()
                }
                CallSource::Nested(_) | CallSource::Base(_) => AgentOptions::default(),
            });
        }
        call.tool = name.to_owned();
        call.layer = runner.index;
        call.file.clone_from(&runner.tool().source.location.file);
        if let Some(uses) = layer.inherited(|tool| tool.uses.clone()) {
            call.uses = uses;
        }
        call.params = Some(runner.params().clone());
        call.restricted = layer.is_restricted();
        call.stable_key = key.map(Into::into).unwrap_or_default();
        call
    }

    fn conclude(&self, call: &Call, chain: &Chain, layer: Layer, result: Result<Output>) -> Result<Output> {
        let mut output = match result {
            Ok(output) => output,
            Err(error) if *chain.origin() == Origin::Flow => return Err(error),
            Err(error) => {
                return Err(
                    self.propagate_wait(call, self.catalog.settings.limits.truncate_error(error, &call.context.mask))
                );
            }
        };
        if let Some(parent) = &call.parent {
            parent.spent_approvals.lock().append(&mut call.spent_approvals.lock());
        }
        self.catalog.settings.limits.check_result(&output.value)?;
        if let Some(returns) = layer.inherited(|tool| tool.returns.as_ref()).filter(|_| output.content.is_none()) {
            returns.prepare(&mut output.value);
            returns.check(&output.value).map_err(|error| {
                error.with_kind(ErrorKind::Failed).about("the result does not match `returns`").at(layer
                    .tool()
                    .source
                    .location
                    .clone())
            })?;
        }
        Ok(output)
    }
}

/// An override without a `run` may narrow `params`, but the inherited `run` still gets what it declared.
fn validate(layer: Layer, runner: Layer, args: &mut Value) -> Result<()> {
    for layer in layer.self_and_bases().take_while(|inner| inner.index >= runner.index) {
        layer.params().prepare(args);
        layer.params().check(args)?;
    }
    Ok(())
}

async fn until_stopped(call: &Call, work: impl Future<Output = Result<Output>>) -> Result<Output> {
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        result = &mut work => result,
        reason = call.stopped() => match tokio::time::timeout(WINDING_DOWN, work).await {
            Ok(result) => result,
            Err(_) => Err(reason),
        },
    }
}
