//! An agent's tools, as its model sees them. Every provider calls them through here.

use std::sync::Arc;

use futures::future::try_join_all;
use tokio::sync::SetOnce;

use super::model_tools::{self, ModelTool};
use super::transcript::Transcript;
use super::{files, images};
use crate::clock;
use crate::domain::{Call, ListedTool, Message, Output, Role, Service, ToolCall, ToolResult};
use crate::error::{Error, ErrorKind, Result};
use crate::secrets::Mask;
use crate::store::Store;
use crate::value::{self, Value};

pub struct Toolbox {
    call: Arc<Call>,
    store: Arc<Store>,
    transcript: Arc<Transcript>,
    /// The tools that are listed for the model.
    pub offered_tools: Vec<ModelTool>,
    /// All that the model may call. In code mode, it has to find most of them first.
    tools: Vec<ListedTool>,
    /// An error that stops the agent, because it is not for the model to handle.
    interruption: SetOnce<Error>,
}

impl Toolbox {
    pub async fn new(call: &Arc<Call>, store: &Arc<Store>, transcript: Arc<Transcript>) -> Result<Arc<Self>> {
        let tools = call.context.hub.list_tools(call).await?;
        let offered_tools = model_tools::offered_tools(&tools);
        Ok(Arc::new(Self {
            call: call.clone(),
            store: store.clone(),
            transcript,
            offered_tools,
            tools,
            interruption: SetOnce::new(),
        }))
    }

    pub fn find(&self, name: &str) -> Option<&ListedTool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    pub async fn wait_for_interruption(&self) -> Error {
        self.interruption.wait().await.clone()
    }

    pub fn interruption(&self) -> Option<Error> {
        self.interruption.get().cloned()
    }

    /// Adds a model's reply to the transcript, and runs its calls in parallel. A conversation has the calls before
    /// they start and each result as it comes, so that it can tell after a crash which calls finished.
    pub async fn run_calls(&self, reply: Message) -> Result<Vec<ToolResult>> {
        let (id, calls) = (&reply.id.clone(), reply.calls.clone());
        self.record_reply(reply)?;
        let pending = calls.iter().enumerate().map(|(index, call)| async move {
            let result = self.parse_and_call(&call.name, &call.args).await;
            self.transcript.set_result(id, index, result.clone())?;
            Ok(result)
        });
        try_join_all(pending).await
    }

    pub fn record_reply(&self, mut reply: Message) -> Result<()> {
        if self.transcript.conversation.is_some() {
            for call in &mut reply.calls {
                call.masked_args = call.masked_args.take().or_else(|| self.hide_secret_arguments(call));
            }
        }
        self.transcript.push(reply);
        self.transcript.save()
    }

    /// Runs one call, for a provider that does not show the model's whole reply.
    pub async fn call_tool(&self, name: &str, args: &Value) -> ToolResult {
        let calls = vec![ToolCall::new(clock::ordered_id(), name, args.to_string())];
        match self.run_calls(Message { calls, ..Message::new(Role::Assistant, "") }).await {
            Ok(mut results) => results.remove(0),
            Err(error) => {
                _ = self.interruption.set(error.clone());
                self.to_tool_result(&Err(error))
            }
        }
    }

    /// Invalid JSON still reaches the gate, as a string, so that the attempt is refused and audited.
    async fn parse_and_call(&self, name: &str, args_json: &str) -> ToolResult {
        let args_json = if args_json.trim().is_empty() { "{}" } else { args_json };
        match serde_json::from_str(args_json) {
            Ok(args) => self.to_tool_result(&self.call(name, args).await),
            Err(error) => {
                let mut result = self.to_tool_result(&self.call(name, format!("(not JSON: {error})").into()).await);
                result.text.push_str(&format!("\nThe arguments were not valid JSON: {error}. Call the tool again."));
                result
            }
        }
    }

    /// Makes a call through the gate, without adding it to the transcript.
    pub async fn call(&self, name: &str, mut args: Value) -> Result<Output> {
        self.restore_names(name, &mut args);
        let masked_args = self.mask_arguments(name, args.clone());
        let result = self.call.call_for_model(name, args.clone(), &masked_args).await;
        match &result {
            Err(error) if error.kind() == ErrorKind::Held => self.wait_for(error, name, args)?,
            _ => self.forget_spent_approvals()?,
        }
        result
    }

    /// A model may repeat a held call just after it is approved. The conversation then has nothing left to wait for.
    fn forget_spent_approvals(&self) -> Result<()> {
        let spent = self.call.spent_approvals.lock().clone();
        match self.call.resuming_conversation() {
            Some(conversation) if !spent.is_empty() => self.store.remove_waits(conversation, &spent),
            _ => Ok(()),
        }
    }

    /// Arranges for a held call to be taken up again, where someone other than the model can do that.
    fn wait_for(&self, held: &Error, name: &str, args: Value) -> Result<()> {
        // In a run, nobody would read the model's message about a pending approval, so the step waits for it.
        if self.call.context.run.is_some() {
            _ = self.interruption.set(held.clone());
            return Ok(());
        }
        let Some(conversation) = self.call.resuming_conversation() else { return Ok(()) };
        let masked_args = self.mask_arguments(name, args.clone());
        self.store.add_held_call(
            conversation,
            &self.call.held_call(name, args, held),
            masked_args,
            &self.call.context.mask,
        )
    }

    fn restore_names(&self, name: &str, args: &mut Value) {
        if let Some(tool) = self.offered_tools.iter().find(|tool| tool.name == name) {
            tool.params.restore_names(args);
        }
    }

    /// Masks the call's secret arguments from now on. If it has any, this returns its arguments without them.
    fn hide_secret_arguments(&self, call: &ToolCall) -> Option<String> {
        let tool = self.find(&call.name).filter(|tool| tool.params.has_secrets())?;
        let Ok(mut args @ Value::Object(_)) = serde_json::from_str(&call.args) else {
            return Some(Mask::placeholder().to_string());
        };
        self.restore_names(&call.name, &mut args);
        tool.params.prepare(&mut args);
        let mut has_secret = false;
        let mut hide = |secret: &mut Value| {
            self.call.context.mask.add_argument(&std::mem::replace(secret, Mask::placeholder()));
            has_secret = true;
        };
        match tool.params.check(&args) {
            Ok(()) => tool.params.visit_secrets(&mut args, &mut hide),
            Err(_) => tool.params.visit_possible_secrets(&mut args, &mut hide),
        }
        has_secret.then(|| args.to_string())
    }

    fn mask_arguments(&self, name: &str, mut args: Value) -> Value {
        if let Some(tool) = self.find(name) {
            tool.params.visit_secrets(&mut args, &mut |secret| *secret = Mask::placeholder());
        }
        self.call.context.mask.value(args)
    }

    pub fn to_tool_result(&self, result: &Result<Output>) -> ToolResult {
        let text = match result {
            Ok(output) => output.text(),
            // A small model takes the hint about what happens next for a report that it has happened.
            Err(error) if error.kind() == ErrorKind::Held && self.call.resuming_conversation().is_some() => {
                format!(
                    "held: NOT done yet. {}. Tell the user that it is waiting, and do not repeat the call.",
                    error.message()
                )
            }
            Err(error) => format!("{}: {error}", error.kind().as_str()),
        };
        let text = if text.trim().is_empty() { "(no output)" } else { &text };
        let mut tool_result = ToolResult {
            text: value::truncate(text, self.call.context.hub.limits().model_result.0).into_owned(),
            error: result.as_ref().err().map(Error::kind),
            ..ToolResult::default()
        };
        if let Ok(Output { content: Some(blocks), .. }) = result {
            images::attach(&mut tool_result, blocks);
        }
        let is_sent_on =
            self.transcript.conversation.is_some() && Service::of(&self.call.context.caller.surface).is_some();
        if is_sent_on && let Ok(output) = result {
            files::attach(&mut tool_result, output);
        }
        tool_result
    }
}
