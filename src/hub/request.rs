//! How a call from outside enters the hub.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Hub;
use crate::domain::{
    AgentOptions, Caller, ClientRequest, DefinitionKind, Elicitor, Observer, Output, RequestContext, Trigger,
};
use crate::error::Result;
use crate::gate::CallSource;
use crate::telemetry::Span;
use crate::value::Value;

/// An outermost call: one that comes from a surface, and not from another call.
pub(crate) struct HubRequest<'a> {
    pub caller: Arc<Caller>,
    pub tool: &'a str,
    pub args: Value,
    pub observer: Option<Observer>,
    pub cancel: Option<&'a CancellationToken>,
    /// An idempotency key. Requests that start a flow with the same key share one run.
    pub idempotency_key: Option<String>,
    pub trigger: Option<Arc<Trigger>>,
    pub dry_run: bool,
    pub elicitor: Option<Arc<dyn Elicitor>>,
    pub client: Option<Arc<ClientRequest>>,
    pub kind: DefinitionKind,
    pub agent_options: AgentOptions,
    /// The caller's span.
    pub span: Span,
}

impl<'a> HubRequest<'a> {
    pub fn new(caller: impl Into<Arc<Caller>>, tool: &'a str, args: Value) -> Self {
        Self {
            caller: caller.into(),
            tool,
            args,
            observer: None,
            cancel: None,
            idempotency_key: None,
            trigger: None,
            dry_run: false,
            elicitor: None,
            client: None,
            kind: DefinitionKind::Tool,
            agent_options: AgentOptions::default(),
            span: Span::default(),
        }
    }

    pub fn triggered_by(self, trigger: Trigger) -> Self {
        Self { trigger: Some(Arc::new(trigger)), ..self }
    }
}

impl Hub {
    /// Calls a tool through the gate, and returns its value with the hub's secrets masked.
    /// A flow is the tool `flow__<name>`.
    ///
    /// # Errors
    /// [`Error::kind`] says whether the call failed, was refused, or waits for approval.
    pub async fn call(&self, caller: &Caller, tool: &str, args: Value) -> Result<Value> {
        self.request(HubRequest::new(caller.clone(), tool, args)).await.map(Output::into_json)
    }

    /// Makes the call on the live snapshot, and masks its result.
    pub(crate) async fn request(&self, request: HubRequest<'_>) -> Result<Output> {
        let HubRequest { caller, tool, args, observer, cancel, dry_run, elicitor, kind, agent_options, .. } = request;
        let key = request.idempotency_key;
        let snapshot = self.snapshot_for(&caller);
        let shutdown = &self.0.shutdown;
        let in_flight = shutdown.in_flight();
        let _in_flight_token = shutdown.work.token();
        // The context gets a separate mask, so a secret argument is masked in records but not from its caller.
        let result_mask = self.mask_for(&caller);
        let context = Arc::new(RequestContext {
            hub: snapshot.clone(),
            caller,
            mask: result_mask.without_arguments(),
            observer,
            elicitor,
            client: request.client,
            dry_run,
            trigger: request.trigger,
            run: None,
            span: request.span,
        });
        let call_cancel = shutdown.stopping.child_token();
        let mut call = std::pin::pin!(async {
            let gate = snapshot.gate_for(tool, &context.caller, None, &call_cancel).await;
            let source = CallSource::Outside { context, cancel: &call_cancel, key, in_flight, kind, agent_options };
            gate.call(source, tool, args).await
        });
        let result = match cancel {
            None => call.await,
            Some(cancel) => match cancel.run_until_cancelled(&mut call).await {
                Some(result) => result,
                None => {
                    // A cancelled call is still awaited, so that it can stop its handler and write its audit row.
                    call_cancel.cancel();
                    call.await
                }
            },
        };
        match result {
            Ok(output) => Ok(output.masked(&result_mask)),
            Err(error) => Err(result_mask.error(error)),
        }
    }
}
