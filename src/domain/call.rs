//! A running [`Call`], the [`RequestContext`] that it shares with its nested calls, and the [`Dispatcher`] through
//! which it makes them. The three refer to each other, so they share a file.

use std::any::Any;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    AgentOptions, Caller, ClientRequest, DeferredApproval, Elicitor, Environment, Event, Fakes, Layout, Limits,
    ListedTool, Observer, Output, Question, Settings, Trigger, Uses,
};
use crate::clock;
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::secrets::Mask;
use crate::telemetry::{Metrics, Span};
use crate::value::{self, HumanDuration, Value};

const MAX_LOG_LINE_BYTES: usize = 8 << 10;
/// The length of a nested call's stable key, in hex digits.
const CHILD_KEY_LENGTH: usize = 32;

/// The run that a step belongs to, while this process drives it.
pub trait ActiveRun: Send + Sync {
    fn id(&self) -> &str;
    /// Identifies this claim on the run, so that a write to the store can check it in the same transaction.
    fn lease_owner(&self) -> &str;
    /// Fails if another process has taken the run over.
    fn check_lease(&self) -> Result<()>;
}

/// One snapshot of the hub, as a running call sees it. Every call made through it passes the gate.
#[async_trait]
pub trait Dispatcher: Send + Sync {
    fn environment(&self) -> &Environment;

    fn layout(&self) -> &Layout;

    fn settings(&self) -> &Settings;

    fn metrics(&self) -> &Metrics;

    fn limits(&self) -> &Limits {
        &self.settings().limits
    }

    /// Returns the fakes under `hubrun test`. Only `Call::perform` uses them.
    fn fakes(&self) -> Option<&Fakes>;

    fn is_test(&self) -> bool {
        self.fakes().is_some()
    }

    /// Makes a nested call, if the `uses` of `from` allows it.
    async fn call(&self, from: &Arc<Call>, tool: &str, args: Value) -> Result<Output>;

    /// Calls a declared database, if the `uses` of `from` allows it.
    async fn call_database(&self, from: &Arc<Call>, name: &str, request: Value) -> Result<Output>;

    /// Whether any scope declares a database of this name.
    fn has_database(&self, name: &str) -> bool;

    /// Whether `text` is the URL or the password of a declared database.
    fn is_database_credential(&self, text: &str) -> bool;

    /// Lists exactly the tools that `from` can call. Fails if its caller may not act at all.
    async fn list_tools(&self, from: &Arc<Call>) -> Result<Vec<ListedTool>>;

    /// Asks an agent or a team, if the `uses` of `from` allows it.
    async fn ask_agent(&self, from: &Arc<Call>, name: &str, prompt: String, options: AgentOptions) -> Result<Output>;

    /// Runs the model of the agent that `call` acts as, until it has an answer.
    async fn run_agent(&self, call: Arc<Call>, prompt: &str) -> Result<Output>;

    /// Calls the tool that the override `from` wraps.
    async fn call_base(&self, from: &Arc<Call>, args: Value) -> Result<Output>;

    /// Asks for and spends the approvals that an override has deferred. See [`DeferredApproval`].
    async fn spend_deferred_approvals(&self, call: &Arc<Call>) -> Result<()>;

    /// Converts a nested call's error into the error of `call`. If the nested call is held, `call` is held too, unless
    /// it has already changed something.
    fn refund_or_fail_if_held(&self, call: &Call, error: Error) -> Error;

    async fn start_flow(&self, call: Arc<Call>, flow: &str, args: Value) -> Result<Output>;

    /// Calls the hub's `notify` tool, without waiting for it.
    fn notify(&self, event: &str, text: String, id: &str);
}

/// The state that an outermost call or a step shares with all the calls nested in it.
#[derive(Clone)]
pub struct RequestContext {
    pub hub: Arc<dyn Dispatcher>,
    pub caller: Arc<Caller>,
    pub mask: Mask,
    pub observer: Option<Observer>,
    /// `None` in a run, or when the client cannot show a question.
    pub elicitor: Option<Arc<dyn Elicitor>>,
    /// Set if an MCP client's request has anything for a connector to pass on.
    pub client: Option<Arc<ClientRequest>>,
    pub dry_run: bool,
    /// In a run, what started it. Outside one, the schedule or webhook that is starting one.
    pub trigger: Option<Arc<Trigger>>,
    /// The run that this is a step of.
    pub run: Option<Arc<dyn ActiveRun>>,
    /// The parent of the outermost call's or the step's span.
    pub span: Span,
}

impl RequestContext {
    /// Creates a context that has no client and no run.
    pub fn new(hub: Arc<dyn Dispatcher>, caller: Caller, mask: Mask) -> Self {
        let caller = Arc::new(caller);
        Self {
            hub,
            caller,
            mask,
            observer: None,
            elicitor: None,
            client: None,
            dry_run: false,
            trigger: None,
            run: None,
            span: Span::default(),
        }
    }

    pub fn run_id(&self) -> Option<&str> {
        self.run.as_ref().map(|run| run.id())
    }

    /// Asks the user a question. Returns the validated answer with its defaults filled in, or `None` if they decline.
    pub async fn elicit(&self, name: String, text: &str, fields: Arc<Schema>) -> Result<Option<Value>> {
        let question = Question {
            name,
            text: self.mask.text(text).into_owned(),
            fields: Schema::new(self.mask.value(fields.json().clone())),
        };
        let elicitor = self.elicitor.as_ref().ok_or_else(Question::no_elicitor_error)?;
        let Some(answer) = elicitor.elicit(question).await? else {
            return Ok(None);
        };
        let mut answer = Value::from(answer);
        fields.remove_undeclared(&mut answer);
        fields.prepare(&mut answer);
        fields.check(&answer).map_err(|error| {
            error.with_kind(ErrorKind::Failed).about("the answer does not match the requested fields")
        })?;
        Ok(Some(answer))
    }

    pub fn emit(&self, event: Event) {
        if let Some(observer) = &self.observer {
            observer(event);
        }
    }
}

/// One execution of a tool.
pub struct Call {
    /// The id of its audit row.
    pub id: String,
    pub context: Arc<RequestContext>,
    pub parent: Option<Arc<Call>>,
    pub depth: usize,
    pub tool: String,
    pub span: Span,
    /// The position of the running definition in its name's chain of overrides.
    pub layer: usize,
    /// The file of the running definition.
    pub file: String,
    pub uses: Arc<Uses>,
    /// The parameters of the running definition.
    pub params: Option<Arc<Schema>>,
    /// Whether it may read `restricted/.env`.
    pub restricted: bool,
    /// Whether any approval rule guards the tool.
    pub is_subject_to_approval: bool,
    pub timeout: Duration,
    pub deadline: Instant,
    pub cancel: CancellationToken,
    /// A key that is the same on every retry. Steps, approved calls and the calls nested in them have one.
    pub stable_key: OnceLock<String>,
    /// Set if this call runs an agent, whose model makes the nested calls.
    pub agent_options: Option<AgentOptions>,
    /// The browser's permit, released when this call ends. Only an outermost call or a step has one.
    pub browser_permit: tokio::sync::OnceCell<Box<dyn Any + Send + Sync>>,
    /// The files that this call has locked, each with the guard that releases the lock.
    pub locks: Mutex<Vec<(PathBuf, Box<dyn Any + Send>)>>,
    /// What this call and those nested in it gave to `ctx.secret`. Only an outermost call or a step has any.
    pub marked_secrets: Mutex<Vec<String>>,
    /// Where its last `ctx.files.rows` ended.
    pub file_cursor: Mutex<Option<Box<dyn Any + Send>>>,
    pub deferred_approval: Mutex<DeferredApproval>,
    /// The approvals spent by this call and its nested calls. They are refunded if it is held before any change.
    pub spent_approvals: Mutex<Vec<String>>,
    /// How often each nested call has been made, by a hash of its name and arguments.
    nested_call_counts: Mutex<HashMap<String, u32>>,
    has_changed: AtomicBool,
    abort_reason: OnceLock<Error>,
}

impl Call {
    /// Creates a call with empty `uses`. Its deadline is no later than its parent's.
    pub fn new(
        id: String,
        context: Arc<RequestContext>,
        parent: Option<Arc<Call>>,
        cancel: CancellationToken,
        timeout: Duration,
    ) -> Self {
        static NO_USES: LazyLock<Arc<Uses>> = LazyLock::new(Arc::default);
        let requested_deadline = Instant::now() + timeout;
        let (timeout, deadline) = match &parent {
            Some(parent) if parent.deadline < requested_deadline => (parent.timeout, parent.deadline),
            _ => (timeout, requested_deadline),
        };
        Self {
            id,
            context,
            depth: parent.as_ref().map_or(0, |parent| parent.depth + 1),
            parent,
            tool: String::new(),
            span: Span::default(),
            layer: 0,
            file: String::new(),
            uses: NO_USES.clone(),
            params: None,
            restricted: false,
            is_subject_to_approval: false,
            timeout,
            deadline,
            cancel,
            stable_key: OnceLock::new(),
            agent_options: None,
            browser_permit: Default::default(),
            locks: Mutex::default(),
            marked_secrets: Mutex::default(),
            file_cursor: Mutex::default(),
            deferred_approval: Mutex::default(),
            spent_approvals: Mutex::default(),
            nested_call_counts: Mutex::default(),
            has_changed: AtomicBool::new(false),
            abort_reason: OnceLock::new(),
        }
    }

    /// Returns this call and the calls that it is nested in, innermost first.
    pub fn self_and_ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |call| call.parent.as_deref())
    }

    /// Returns the script or agent whose allowlist limits what this call may call. If there is none, it may call
    /// whatever the outside caller may.
    pub fn allowlist_owner(&self) -> Option<&Self> {
        self.self_and_ancestors().find(|call| !call.uses.inherit)
    }

    /// Returns the stable key if there is one, and otherwise the call's id.
    pub fn key(&self) -> &str {
        self.stable_key.get().unwrap_or(&self.id)
    }

    /// Returns the stable key for a nested call, if this call has a stable key. The key depends on the tool and its
    /// arguments and not on the order of calls, because a retry may skip calls that the first attempt made.
    pub fn child_key(&self, tool: &str, args: &Value) -> Option<String> {
        let call_hash = value::digest([self.stable_key.get()?, tool, &args.to_string()]);
        let occurrence = self.count_nested_call(&call_hash);
        let key = value::digest([call_hash, occurrence.to_string()]);
        Some(key[..CHILD_KEY_LENGTH].to_owned())
    }

    /// Counts one more nested call with this hash, and returns the new count.
    fn count_nested_call(&self, call_hash: &str) -> u32 {
        let mut counts = self.nested_call_counts.lock();
        let count = counts.entry(call_hash.to_owned()).or_insert(0);
        *count += 1;
        *count
    }

    /// Fails once the call has been aborted, has timed out or has been cancelled. Scripts cannot catch this error.
    pub fn check(&self) -> Result<()> {
        if let Some(reason) = self.abort_reason.get() {
            Err(reason.clone())
        } else if Instant::now() >= self.deadline {
            Err(self.timeout_error())
        } else if self.cancel.is_cancelled() {
            Err(Error::new(ErrorKind::Cancelled, "the call was cancelled"))
        } else {
            Ok(())
        }
    }

    /// Makes every later `check` fail with `reason`. The first reason wins, and is returned.
    pub fn abort(&self, reason: Error) -> Error {
        self.abort_reason.get_or_init(|| reason).clone()
    }

    /// Waits until the call times out or is cancelled, and returns the error to end it with.
    pub async fn stopped(&self) -> Error {
        _ = tokio::time::timeout_at(self.deadline.into(), self.cancel.cancelled()).await;
        self.check().err().unwrap_or_else(|| self.timeout_error())
    }

    fn timeout_error(&self) -> Error {
        let setting = if self.agent_options.is_some() { "the hub's `limits.ask`" } else { "its `timeout`" };
        Error::new(ErrorKind::Timeout, format!("timed out after {}", HumanDuration(self.timeout)))
            .hint(format!("if it needs longer, raise {setting}"))
    }

    /// Makes a nested call that a model chose, and masks its result. The observer sees it start and end, with
    /// `display_args` in place of its arguments.
    pub async fn call_for_model(self: &Arc<Self>, name: &str, args: Value, display_args: &Value) -> Result<Output> {
        let context = &self.context;
        let id = &clock::ordered_id();
        context.emit(Event::ToolStarted { id, agent: context.caller.agent.as_deref(), name, args: display_args });
        let result = match context.hub.call(self, name, args).await {
            Ok(output) => Ok(output.masked(&context.mask)),
            Err(error) => Err(context.mask.error(error)),
        };
        context.emit(Event::ToolEnded { id, name, result: result.as_ref() });
        result
    }

    /// Logs a script's message. The observer sees it only if this is an outermost call outside a run.
    pub fn log(&self, message: &str) {
        let masked = self.context.mask.text(message);
        let text = &value::truncate(&masked, MAX_LOG_LINE_BYTES);
        let (call_id, run_id, trace_id) = self.log_ids();
        tracing::info!(call_id, run_id, trace_id, "{}: {text}", self.tool);
        if self.parent.is_none() && self.context.run.is_none() {
            self.context.emit(Event::Log { text });
        }
    }

    /// Logs a warning about this call. The text must be masked.
    pub fn warn(&self, text: impl std::fmt::Display) {
        let (call_id, run_id, trace_id) = self.log_ids();
        tracing::warn!(call_id, run_id, trace_id, "{text}");
    }

    fn log_ids(&self) -> (&str, Option<&str>, Option<String>) {
        (&self.id, self.context.run_id(), self.span.trace_id().or_else(|| self.context.span.trace_id()))
    }

    pub(super) fn mark_changed(&self) {
        self.has_changed.store(true, Ordering::Relaxed);
    }

    /// Whether this call, or one nested in it, has begun a change.
    pub fn has_changed(&self) -> bool {
        self.has_changed.load(Ordering::Relaxed)
    }
}
