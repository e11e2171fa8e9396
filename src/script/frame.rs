//! What the script on this thread is doing. `ctx`, `job` and `base` have no state of their own and always act on the
//! current frame, so a script gains no rights by storing one for later.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Script;
use crate::budget::Budget;
use crate::domain::{Call, Job, Limits, StepFunction};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Ctx, HostFunction, HostFunctionBody, JobCall, PureFunction};
use crate::value::{ByteSize, HumanDuration, Value, json};

const LOAD_TIMEOUT: Duration = Duration::from_secs(2);
const TEST_TIMEOUT: Duration = Duration::from_secs(60);
/// The only functions of `ctx` that code from `run_lua` may call.
const ALLOWED_IN_MODEL_CODE: [&str; 5] = ["ctx.invoke", "ctx.list_tools", "ctx.now", "ctx.progress", "ctx.sleep"];

/// Returns the text of a file that a script reads with `file`.
pub type ReadFile = Arc<dyn Fn(&str) -> Result<String> + Send + Sync>;

/// Which part of a script is running.
pub enum Stage {
    /// A file's top level, while the file loads.
    Loading { deadline: Instant, read: ReadFile },
    /// One of the hub's own tests.
    Testing { deadline: Instant },
    /// A tool or a step.
    Executing(Ctx),
    /// An approval's `when`.
    EvaluatingCondition(Arc<Call>),
    /// A webhook's `verify`, which gets the secret as its second argument.
    Verifying { call: Arc<Call>, secret: String },
    /// A flow's body. The body cannot use `ctx`, which is only the template for the `ctx` of each step.
    Replaying { ctx: Ctx, job: Arc<dyn Job> },
}

impl Stage {
    pub fn testing() -> Self {
        Self::Testing { deadline: Instant::now() + TEST_TIMEOUT }
    }

    pub fn loading(read: ReadFile) -> Self {
        Self::Loading { deadline: Instant::now() + LOAD_TIMEOUT, read }
    }
}

pub struct Frame {
    pub script: Arc<Script>,
    pub stage: Stage,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Frame>>> = const { RefCell::new(None) };
}

pub fn current() -> Result<Arc<Frame>> {
    CURRENT.with_borrow(Clone::clone).ok_or_else(|| Error::failed("no script is running"))
}

impl Frame {
    pub fn new(script: Arc<Script>, stage: Stage) -> Arc<Self> {
        Arc::new(Self { script, stage })
    }

    /// Returns the frame for a step of the flow whose body has `flow_ctx`.
    pub fn for_step(script: &Arc<Script>, flow_ctx: &Ctx, call: Arc<Call>) -> Arc<Self> {
        Self::new(script.clone(), Stage::Executing(Ctx { call, ..flow_ctx.clone() }))
    }

    /// Makes this the current frame while `work` runs.
    pub fn enter<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct RestoreOnDrop(Option<Arc<Frame>>);
        impl Drop for RestoreOnDrop {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _previous = RestoreOnDrop(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// Runs `work` in this frame, and checks before and after it whether the script must stop.
    pub fn run<T>(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) -> Result<T>) -> Result<T> {
        self.check_stop()?;
        let result = self.enter(|| work(self));
        self.finish(result)
    }

    /// Returns the final result. A call that had to stop fails, even if the script caught the error.
    pub fn finish<T>(&self, result: Result<T>) -> Result<T> {
        let result = result.map_err(|error| match self.call() {
            Some(call) => call.context.hub.limits().truncate_error(error, &call.context.mask),
            None => error,
        });
        let Err(stop) = self.check_stop() else { return result };
        if stop.kind() == ErrorKind::Held {
            return Err(stop);
        }
        match result {
            // The script's error says more: where it stopped, or that an outcome is unknown.
            Err(error) if error.kind() == stop.kind() || error.kind() == ErrorKind::Unknown => Err(error),
            _ => Err(stop),
        }
    }

    pub fn call(&self) -> Option<&Arc<Call>> {
        match &self.stage {
            Stage::Loading { .. } | Stage::Testing { .. } => None,
            Stage::Executing(Ctx { call, .. })
            | Stage::EvaluatingCondition(call)
            | Stage::Verifying { call, .. }
            | Stage::Replaying { ctx: Ctx { call, .. }, .. } => Some(call),
        }
    }

    /// Fails if the script must stop, because its time is up or its call has ended.
    pub fn check_stop(&self) -> Result<()> {
        match &self.stage {
            Stage::Loading { deadline, .. } if Instant::now() > *deadline => {
                Err(Error::new(ErrorKind::Timeout, format!("loading took over {}", HumanDuration(LOAD_TIMEOUT)))
                    .hint("the top level of a file should only declare; move the work into `run`"))
            }
            Stage::Testing { deadline } if Instant::now() > *deadline => {
                Err(Error::new(ErrorKind::Timeout, format!("the test took over {}", HumanDuration(TEST_TIMEOUT))))
            }
            _ => self.call().map_or(Ok(()), |call| call.check()),
        }
    }

    pub fn memory_limit(&self) -> ByteSize {
        self.call().map_or_else(|| Limits::default().memory, |call| call.context.hub.limits().memory)
    }

    pub fn out_of_memory(&self) -> Error {
        Budget::exceeded(self.memory_limit())
    }

    /// Calls a function that needs no `ctx`.
    pub fn call_pure(&self, function: &HostFunction, body: &PureFunction, args: Vec<Value>) -> Result<Value> {
        self.check_stop()?;
        if function.is_volatile && matches!(self.stage, Stage::Loading { .. } | Stage::Replaying { .. }) {
            self.ctx().map_err(|error| error.about(function.signature.path()))?;
        }
        body(&mut Budget::with_stop_check(self.memory_limit(), &|| self.check_stop()), args)
    }

    pub fn ctx(&self) -> Result<&Ctx> {
        match &self.stage {
            Stage::Executing(ctx) => Ok(ctx),
            _ => Err(Error::failed(
                "only a tool's `run` or a flow's step can have effects, read the clock or use random numbers",
            )
            .hint("in a flow, put this in a `job.step`")),
        }
    }

    /// A step may read this too, since it never changes.
    pub fn trigger(&self) -> Result<Value> {
        let trigger = self.call().and_then(|call| call.context.trigger.as_ref());
        trigger.map(|trigger| json!(trigger)).ok_or_else(|| Error::failed("only a flow has a `job.trigger`"))
    }

    /// Logs what the script prints. A file's top level may run again for a call, so its output is logged only when the
    /// file loads.
    pub fn print(&self, text: &str, at_top_level: bool) {
        match &self.stage {
            Stage::Testing { .. } if at_top_level => {}
            Stage::Loading { .. } | Stage::Testing { .. } => tracing::info!("{}: {text}", self.script.main.path),
            Stage::Executing(ctx) if ctx.is_from_model => {}
            _ => {
                if !at_top_level && let Some(call) = self.call() {
                    call.log(text);
                }
            }
        }
    }

    /// Implements `file`. The text is read while the script loads, and is remembered for later runs of the top level.
    pub fn read_file(&self, name: &str) -> Result<String> {
        if let Some(text) = self.script.files.lock().get(name) {
            return Ok(text.clone());
        }
        let Stage::Loading { read, .. } = &self.stage else {
            return Err(Error::failed("`file` reads only while a script loads")
                .hint("call it at the top of the file, or use `ctx.files.read`"));
        };
        let text = read(name)?;
        self.script.files.lock().insert(name.to_owned(), text.clone());
        Ok(text)
    }

    /// Calls a function of `ctx` or `job`. `steps` are the script's functions among the arguments.
    pub fn call_host(
        &self,
        function: &HostFunction,
        args: Vec<Value>,
        steps: Vec<Arc<dyn StepFunction>>,
    ) -> Result<BoxFuture<'static, Result<Value>>> {
        self.check_stop()?;
        match (&function.body, &self.stage) {
            (HostFunctionBody::Job(body), Stage::Replaying { job, .. }) => {
                Ok(body(JobCall { job: job.clone(), functions: steps }, args))
            }
            (HostFunctionBody::Context(body), _) => {
                let ctx = self.ctx()?;
                if ctx.is_from_model {
                    check_allowed_in_model_code(function.signature.path())?;
                }
                let call = ctx.call.clone();
                // Aborting the call keeps the script from catching a held outcome and continuing.
                let abort_if_held =
                    move |error: Error| if error.kind() == ErrorKind::Held { call.abort(error) } else { error };
                Ok(body(ctx.clone(), args).map(|result| result.map_err(abort_if_held)).boxed())
            }
            _ => Err(Error::failed("a step cannot use `job`")
                .hint("return a value from the step, and continue in the flow's `run`")),
        }
    }
}

fn check_allowed_in_model_code(path: &str) -> Result<()> {
    if ALLOWED_IN_MODEL_CODE.contains(&path) {
        return Ok(());
    }
    Err(Error::denied(format!("this code can only call tools, so it has no `{path}`")))
}

/// Returns the error for a member that `owner` does not have.
pub fn unknown_member_error<S: AsRef<str>>(owner: &str, name: &str, known: impl IntoIterator<Item = S>) -> Error {
    Error::failed(format!("`{owner}` has no `{name}`")).suggest(name, known)
}
