//! A call under way, and the two traits that it runs between.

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
    AgentOptions, Caller, DeferredApproval, Environment, Fakes, Impact, Layout, Limits, ListedTool, Output, Settings,
    Usage, Uses,
};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::secrets::Mask;
use crate::value::{self, HumanDuration, Map, Value};

/// Runs a tool of any origin. Only the gate calls one.
#[async_trait]
pub trait Handler: Send + Sync {
    fn effect(&self, call: &Call) -> HandlerEffect;
    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output>;
}

/// What a handler does when it runs. The gate performs it as an [`Effect`](super::Effect).
pub enum HandlerEffect {
    /// It acts only through host functions and nested calls, which declare their own effects.
    Indirect,
    /// It stays within the hub, so a test may run it.
    Local(Impact),
    /// It reaches outside the hub, so a test must fake it.
    External(Impact),
}

impl HandlerEffect {
    /// For a tool whose work is done by code that the hub cannot look into.
    pub fn external_call(call: &Call, is_read_only: bool) -> Self {
        Self::External(Impact::change_unless(is_read_only, || format!("call \"{}\"", call.tool)))
    }
}

/// The run that a step belongs to, while this process drives it.
pub trait ActiveRun: Send + Sync {
    fn id(&self) -> &str;
    /// Fails if another process has taken the run over.
    fn check_lease(&self) -> Result<()>;
}

/// One version of the hub, as a running call sees it. Every way onward leads back through the gate.
#[async_trait]
pub trait Dispatcher: Send + Sync {
    fn environment(&self) -> &Environment;
    fn layout(&self) -> &Layout;
    fn settings(&self) -> &Settings;
    fn limits(&self) -> &Limits {
        &self.settings().limits
    }
    /// Set under `hubrun test`. Only `Call::perform` uses them.
    fn fakes(&self) -> Option<&Fakes>;
    fn is_test(&self) -> bool {
        self.fakes().is_some()
    }
    /// A nested call, under `from`'s `uses`.
    async fn call(&self, from: &Arc<Call>, tool: &str, args: Value) -> Result<Output>;
    /// Exactly what `from` can call. It fails if its caller may not act at all.
    async fn list_tools(&self, from: &Arc<Call>) -> Result<Vec<ListedTool>>;

    /// Asks an agent or a team, under `from`'s `uses`.
    async fn ask_agent(
        &self,
        from: &Arc<Call>,
        name: &str,
        prompt: String,
        agent_options: AgentOptions,
    ) -> Result<Output>;

    /// Runs the model of the agent that `call` is made as, until it has an answer.
    async fn run_agent(&self, call: Arc<Call>, prompt: &str) -> Result<Output>;

    /// Calls what the override `from` wraps.
    async fn call_base(&self, from: &Arc<Call>, args: Value) -> Result<Output>;
    /// Gets the approvals that an override owes.
    async fn spend_deferred_approvals(&self, call: &Arc<Call>) -> Result<()>;
    /// What an error means for `call`: a hold inside it holds it too, unless it has already changed something.
    fn propagate_wait(&self, call: &Call, error: Error) -> Error;
    async fn start_flow(&self, call: Arc<Call>, flow: &str, args: Value) -> Result<Output>;
    /// Tells the hub's `notify` tool, without waiting for it.
    fn notify(&self, event: &str, text: String, id: &str);
}

/// What the person or client behind a call is shown while it runs. All text in it is masked.
pub enum Event<'a> {
    Progress {
        done: f64,
        total: Option<f64>,
        text: Option<&'a str>,
    },
    RunStarted {
        id: &'a str,
        is_new: bool,
    },
    StepStarted {
        name: &'a str,
        attempt: u32,
    },
    StepEnded {
        name: &'a str,
        took: Duration,
        error: Option<&'a Error>,
    },
    /// More of the answer of the agent that was asked. Its delegates' words are not shown.
    Text {
        text: &'a str,
    },
    /// A model calls a tool. `id` is the same in the event for its end.
    ToolStarted {
        id: &'a str,
        agent: Option<&'a str>,
        name: &'a str,
        args: &'a Value,
    },
    ToolEnded {
        id: &'a str,
        name: &'a str,
        result: Result<&'a Output, &'a Error>,
    },
    Used(Usage),
    /// A line that the called tool itself wrote to the log.
    Log {
        text: &'a str,
    },
    /// A change that a dry run left undone.
    Skipped {
        change: &'a str,
    },
    /// An approval that a dry run did not ask for, and what the approver would be shown.
    ApprovalSkipped {
        name: &'a str,
        show: &'a Value,
    },
}

pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

pub struct Question {
    /// What the client's answer is filed under.
    pub name: String,
    pub text: String,
    pub fields: Arc<Schema>,
}

/// The person at a terminal or an MCP client.
#[async_trait]
pub trait Elicitor: Send + Sync {
    /// Gives nothing if they decline.
    async fn elicit(&self, question: Question) -> Result<Option<Map>>;
}

impl Question {
    pub fn nobody_to_ask() -> Error {
        Error::failed("there is nobody to ask: that takes a terminal, or an MCP client that supports elicitation")
    }
}

/// What an outermost call or a step shares with all the calls nested in it.
#[derive(Clone)]
pub struct RequestContext {
    pub hub: Arc<dyn Dispatcher>,
    pub caller: Arc<Caller>,
    pub mask: Mask,
    pub observer: Option<Observer>,
    /// There is none in a run, or where the client cannot show a question.
    pub elicitor: Option<Arc<dyn Elicitor>>,
    pub dry_run: bool,
    /// The run that this is a step of.
    pub run: Option<Arc<dyn ActiveRun>>,
}

impl RequestContext {
    pub fn run_id(&self) -> Option<&str> {
        self.run.as_ref().map(|run| run.id())
    }

    /// Gives the answer with its defaults filled in, once it fits the fields.
    pub async fn elicit(&self, name: String, text: &str, fields: Arc<Schema>) -> Result<Option<Value>> {
        let question = Question {
            name,
            text: self.mask.text(text).into_owned(),
            fields: Schema::new(self.mask.value(fields.json().clone())),
        };
        let Some(answer) = self.elicitor.as_ref().ok_or_else(Question::nobody_to_ask)?.elicit(question).await? else {
            return Ok(None);
        };
        let mut answer = answer.into();
        fields.remove_undeclared(&mut answer);
        fields.prepare(&mut answer);
        fields
            .check(&answer)
            .map(|()| Some(answer))
            .map_err(|error| error.with_kind(ErrorKind::Failed).about("the answer does not fit"))
    }

    pub fn emit(&self, event: Event) {
        if let Some(observer) = &self.observer {
            observer(event);
        }
    }
}

pub struct Call {
    /// The id of its audit row.
    pub id: String,
    pub context: Arc<RequestContext>,
    pub parent: Option<Arc<Call>>,
    pub depth: usize,
    pub tool: String,
    /// The position of the running definition among those of its name.
    pub layer: usize,
    /// The file of the running definition.
    pub file: String,
    pub uses: Arc<Uses>,
    /// What the running definition takes.
    pub params: Option<Arc<Schema>>,
    /// Whether it may read `restricted/.env`.
    pub restricted: bool,
    pub timeout: Duration,
    pub deadline: Instant,
    pub cancel: CancellationToken,
    /// Set for a step or an approved call, and what they call, whose work may be tried again.
    pub stable_key: OnceLock<String>,
    /// Set if this is an agent at work, whose model makes the calls in it.
    pub agent_options: Option<AgentOptions>,
    /// What the browser keeps until this call ends. Only an outermost call or a step has it.
    pub browser_permit: tokio::sync::OnceCell<Box<dyn Any + Send + Sync>>,
    /// The files that it has locked.
    pub locks: Mutex<Vec<(PathBuf, Box<dyn Any + Send>)>>,
    pub deferred_approval: Mutex<DeferredApproval>,
    /// Approvals spent by this call and those in it, to give back if it is held before it changed anything.
    pub spent_approvals: Mutex<Vec<String>>,
    /// How often each nested call has been made, by a hash of its name and arguments.
    children: Mutex<HashMap<String, u32>>,
    changed: AtomicBool,
    halt: OnceLock<Error>,
}

impl Call {
    /// A call that may touch nothing yet, and ends no later than its parent.
    pub fn new(
        id: String,
        context: Arc<RequestContext>,
        parent: Option<Arc<Call>>,
        cancel: CancellationToken,
        timeout: Duration,
    ) -> Self {
        static NO_USES: LazyLock<Arc<Uses>> = LazyLock::new(Arc::default);
        let own_deadline = Instant::now() + timeout;
        let (timeout, deadline) = match &parent {
            Some(parent) if parent.deadline < own_deadline => (parent.timeout, parent.deadline),
            _ => (timeout, own_deadline),
        };
        Self {
            id,
            context,
            depth: parent.as_ref().map_or(0, |parent| parent.depth + 1),
            parent,
            tool: String::new(),
            layer: 0,
            file: String::new(),
            uses: NO_USES.clone(),
            params: None,
            restricted: false,
            timeout,
            deadline,
            cancel,
            stable_key: OnceLock::new(),
            agent_options: None,
            browser_permit: Default::default(),
            locks: Mutex::default(),
            deferred_approval: Mutex::default(),
            spent_approvals: Mutex::default(),
            children: Mutex::default(),
            changed: AtomicBool::new(false),
            halt: OnceLock::new(),
        }
    }

    /// This call, and those that it is nested in.
    pub fn self_and_ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |call| call.parent.as_deref())
    }

    /// The script or agent whose list says what this call may call. With none, the outside caller's reach does.
    pub fn allowlist_owner(&self) -> Option<&Self> {
        self.self_and_ancestors().find(|call| !call.uses.inherit)
    }

    pub fn key(&self) -> &str {
        self.stable_key.get().unwrap_or(&self.id)
    }

    /// The stable key of a call nested in this one, if this one has such a key. It goes by what is called,
    /// not by order, since a second try may leave out calls that the first one made.
    pub fn child_key(&self, tool: &str, args: &Value) -> Option<String> {
        let what = value::digest([self.stable_key.get()?, tool, &args.to_string()]);
        let times = *self.children.lock().entry(what.clone()).and_modify(|times| *times += 1).or_insert(1);
        Some(value::digest([what, times.to_string()])[..32].to_owned())
    }

    /// Fails once the call must end. Scripts cannot catch that.
    pub fn check(&self) -> Result<()> {
        if let Some(reason) = self.halt.get() {
            Err(reason.clone())
        } else if Instant::now() >= self.deadline {
            Err(self.timed_out())
        } else if self.cancel.is_cancelled() {
            Err(Error::new(ErrorKind::Cancelled, "the call was cancelled"))
        } else {
            Ok(())
        }
    }

    /// Makes every later `check` fail with `reason`, or with an earlier one.
    pub fn abort(&self, reason: Error) -> Error {
        self.halt.get_or_init(|| reason).clone()
    }

    /// Waits for the deadline or a cancel.
    pub async fn stopped(&self) -> Error {
        _ = tokio::time::timeout_at(self.deadline.into(), self.cancel.cancelled()).await;
        self.check().err().unwrap_or_else(|| self.timed_out())
    }

    fn timed_out(&self) -> Error {
        let setting = if self.agent_options.is_some() { "the hub's `limits.ask`" } else { "its `timeout`" };
        Error::new(ErrorKind::Timeout, format!("timed out after {}", HumanDuration(self.timeout)))
            .hint(format!("if it needs longer, raise {setting}"))
    }

    /// A nested call that a model chose. It is told as one, with `shown` for its arguments, and its result is masked.
    pub async fn call_for_model(self: &Arc<Self>, name: &str, args: Value, shown: &Value) -> Result<Output> {
        let (context, id) = (&self.context, &crate::clock::ordered_id());
        context.emit(Event::ToolStarted { id, agent: context.caller.agent.as_deref(), name, args: shown });
        let result = context.hub.call(self, name, args).await;
        let result = result.map(|output| output.masked(&context.mask)).map_err(|error| context.mask.error(error));
        context.emit(Event::ToolEnded { id, name, result: result.as_ref() });
        result
    }

    pub fn log(&self, message: &str) {
        const LONGEST_LINE: usize = 8 << 10;
        let masked = self.context.mask.text(message);
        let text = &value::truncate(&masked, LONGEST_LINE);
        tracing::info!("{}: {text}", self.tool);
        if self.parent.is_none() && self.context.run.is_none() {
            self.context.emit(Event::Log { text });
        }
    }

    pub(super) fn mark_changed(&self) {
        self.changed.store(true, Ordering::Relaxed);
    }

    /// Whether this call, or one nested in it, has begun a change.
    pub fn has_changed(&self) -> bool {
        self.changed.load(Ordering::Relaxed)
    }
}
