//! What the script on this thread is doing. `ctx`, `job` and `base` hold nothing themselves: they mean
//! whatever the current frame says, so one that is kept past its time gives no rights.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Reader, Script};
use crate::budget::Budget;
use crate::domain::{Call, Job, Limits, StepFunction};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Body, Ctx, Function, JobUse, Pure};
use crate::value::{ByteSize, HumanDuration, Value};

const LOAD_TIME: Duration = Duration::from_secs(2);
const TEST_TIME: Duration = Duration::from_secs(60);
const OPEN_TO_MODELS: [&str; 5] = ["ctx.invoke", "ctx.list_tools", "ctx.now", "ctx.progress", "ctx.sleep"];

pub enum Stage {
    Loading {
        deadline: Instant,
        read: Reader,
    },
    /// One of the hub's own tests.
    Testing {
        deadline: Instant,
    },
    /// A tool or a step.
    Acting(Ctx),
    /// An approval's `when`.
    Deciding(Arc<Call>),
    /// A flow's body. It has no `ctx`; the one here is what its steps' are made from.
    Replaying {
        ctx: Ctx,
        job: Arc<dyn Job>,
    },
}

impl Stage {
    pub fn testing() -> Self {
        Self::Testing { deadline: Instant::now() + TEST_TIME }
    }

    pub fn loading(read: Reader) -> Self {
        Self::Loading { deadline: Instant::now() + LOAD_TIME, read }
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

    /// The frame of one of this flow's steps.
    pub fn for_step(script: &Arc<Script>, body: &Ctx, call: Arc<Call>) -> Arc<Self> {
        Self::new(script.clone(), Stage::Acting(Ctx { call, ..body.clone() }))
    }

    pub fn enter<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arc<Frame>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    pub fn run<T>(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) -> Result<T>) -> Result<T> {
        self.check()?;
        self.conclude(self.enter(|| work(self)))
    }

    /// A call that had to end did end, whatever the script made of that.
    pub fn conclude<T>(&self, result: Result<T>) -> Result<T> {
        let result = result.map_err(|error| match self.call() {
            Some(call) => call.context.hub.limits().truncate_error(error, &call.context.mask),
            None => error,
        });
        match (self.check(), result) {
            (Err(stop), Err(error))
                if stop.kind() != ErrorKind::Held
                    && (error.kind() == stop.kind() || error.kind() == ErrorKind::Unknown) =>
            {
                Err(error)
            }
            (stop, result) => stop.and(result),
        }
    }

    pub fn call(&self) -> Option<&Arc<Call>> {
        match &self.stage {
            Stage::Loading { .. } | Stage::Testing { .. } => None,
            Stage::Acting(Ctx { call, .. })
            | Stage::Deciding(call)
            | Stage::Replaying { ctx: Ctx { call, .. }, .. } => Some(call),
        }
    }

    pub fn check(&self) -> Result<()> {
        match &self.stage {
            Stage::Loading { deadline, .. } if Instant::now() > *deadline => {
                Err(Error::new(ErrorKind::Timeout, format!("loading took over {}", HumanDuration(LOAD_TIME)))
                    .hint("loading only declares: move the work into `run`"))
            }
            Stage::Testing { deadline } if Instant::now() > *deadline => {
                Err(Error::new(ErrorKind::Timeout, format!("the test took over {}", HumanDuration(TEST_TIME))))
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
    pub fn pure(&self, body: &Pure, args: Vec<Value>) -> Result<Value> {
        self.check()?;
        body(&mut Budget::with_stop_check(self.memory_limit(), &|| self.check()), args)
    }

    pub fn ctx(&self) -> Result<&Ctx> {
        match &self.stage {
            Stage::Acting(ctx) => Ok(ctx),
            _ => Err(Error::failed("only a tool's `run` or a flow's step can have effects, a clock or randomness")
                .hint("in a flow, put this in a `job.step`")),
        }
    }

    /// A file's top level may run again for a call, so what it prints is logged only when it loads.
    pub fn print(&self, text: &str, at_top_level: bool) {
        match self.call() {
            None if at_top_level && matches!(self.stage, Stage::Testing { .. }) => {}
            None => tracing::info!("{}: {text}", self.script.main.path),
            Some(_) if matches!(&self.stage, Stage::Acting(ctx) if ctx.is_from_model) => {}
            Some(call) if !at_top_level => call.log(text),
            Some(_) => {}
        }
    }

    pub fn file(&self, name: &str) -> Result<String> {
        if let Some(text) = self.script.files.lock().get(name) {
            return Ok(text.clone());
        }
        let Stage::Loading { read, .. } = &self.stage else {
            return Err(Error::failed("`file` reads only while a script loads")
                .hint("call it at the top of the file, or use `ctx.files.read`"));
        };
        read(name).inspect(|text| _ = self.script.files.lock().insert(name.to_owned(), text.clone()))
    }

    /// Calls a function of `ctx` or `job`.
    pub fn host(
        &self,
        function: &Function,
        args: Vec<Value>,
        functions: Vec<Arc<dyn StepFunction>>,
    ) -> Result<BoxFuture<'static, Result<Value>>> {
        self.check()?;
        match (&function.body, &self.stage) {
            (Body::Job(body), Stage::Replaying { job, .. }) => Ok(body(JobUse { job: job.clone(), functions }, args)),
            (Body::Context(_), Stage::Acting(ctx))
                if ctx.is_from_model && !OPEN_TO_MODELS.contains(&function.signature.path()) =>
            {
                Err(Error::denied(format!(
                    "this code can only call tools, so it has no `{}`",
                    function.signature.path()
                )))
            }
            (Body::Context(body), _) => {
                let ctx = self.ctx()?.clone();
                let call = ctx.call.clone();
                let uncatchable_hold =
                    move |error: Error| if error.kind() == ErrorKind::Held { call.abort(error) } else { error };
                Ok(body(ctx, args).map(|result| result.map_err(uncatchable_hold)).boxed())
            }
            _ => Err(Error::failed("a step cannot use `job`")
                .hint("return a value from the step, and go on in the flow's `run`")),
        }
    }
}

/// The error for a member that `owner` does not have.
pub fn no_member<S: AsRef<str>>(owner: &str, name: &str, known: impl IntoIterator<Item = S>) -> Error {
    Error::failed(format!("`{owner}` has no `{name}`")).suggest(name, known)
}
