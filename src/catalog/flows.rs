//! Flows as tools, so that starting one passes the gate like any call.

use std::sync::Arc;

use async_trait::async_trait;

use crate::domain::{
    Audience, Call, DefinitionKind, Flow, Guard, Handler, HandlerEffect, Impact, Origin, Output, Scope, Tool,
};
use crate::error::Result;
use crate::value::{HumanDuration, Value};

pub(super) fn flow_as_tool(flow: &Flow) -> Arc<Tool> {
    Arc::new(Tool {
        description: Some(flow.description.clone()),
        params: Some(flow.params.clone()),
        uses: Some(flow.uses.clone()),
        timeout: Some(HumanDuration::MAX),
        guard: Guard { restricted: flow.restricted.clone(), approval: None },
        audience: if flow.callable == Some(false) { Audience::Triggers } else { Audience::Anyone },
        handler: Some(Arc::new(StartFlow { flow_name: flow.name.clone() })),
        disabled: flow.disabled.clone(),
        ..Tool::new(DefinitionKind::Flow.qualify(&flow.name), Scope::Global, flow.source.clone(), Origin::Flow)
    })
}

struct StartFlow {
    flow_name: String,
}

#[async_trait]
impl Handler for StartFlow {
    fn effect(&self, call: &Call) -> HandlerEffect {
        // With a stable key, a second start finds the same run. In a dry run, the run is a dry run too.
        if call.stable_key.get().is_some() || call.context.dry_run {
            return HandlerEffect::Indirect;
        }
        HandlerEffect::Local(Impact::Change(format!("start flow \"{}\"", self.flow_name)))
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        call.context.hub.start_flow(call.clone(), &self.flow_name, args).await
    }
}
