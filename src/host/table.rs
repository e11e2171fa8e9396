//! The host table, and the methods that turn a typed Rust function into one of its entries.

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::signature::Signature;
use super::{Ctx, JobCall};
use crate::budget::Budget;
use crate::domain::Effect;
use crate::error::{ErrorKind, Result};
use crate::value::Value;

pub type PureFunction = Box<dyn Fn(&mut Budget, Vec<Value>) -> Result<Value> + Send + Sync>;
type AsyncFunction<Receiver> = Box<dyn Fn(Receiver, Vec<Value>) -> BoxFuture<'static, Result<Value>> + Send + Sync>;

/// A host function's implementation, which takes and returns JSON values.
pub enum HostFunctionBody {
    /// A function that has no effect, so it needs no `ctx`.
    Pure(PureFunction),
    /// A function of `ctx`.
    Context(AsyncFunction<Ctx>),
    /// A function of a flow's `job`.
    Job(AsyncFunction<JobCall>),
    /// A field, such as `ctx.caller`.
    Property(fn(&Ctx) -> Value),
    /// `job.trigger`.
    Trigger,
    /// A table with any keys, such as `ctx.env`.
    Lookup(fn(&Ctx, &str) -> Result<Value>),
}

/// One entry of the host table.
pub struct HostFunction {
    pub signature: Signature,
    pub help: &'static str,
    pub body: HostFunctionBody,
    /// Set for a pure function whose result may differ in a replay.
    pub is_volatile: bool,
}

/// Documents a table of options or results, for the stubs and the reference.
pub struct Class {
    pub name: &'static str,
    /// Each field's `name: type`, and its help.
    pub fields: &'static [(&'static str, &'static str)],
}

#[derive(Default)]
pub struct Table {
    pub functions: Vec<HostFunction>,
    pub classes: Vec<Class>,
}

impl Table {
    pub fn find(&self, path: &str) -> Option<&HostFunction> {
        self.functions.iter().find(|function| function.signature.path() == path)
    }

    /// Returns a function that must exist, for a language that binds it specially.
    pub fn expect(&self, path: &str) -> &HostFunction {
        self.find(path).unwrap_or_else(|| panic!("{path} is in the host table"))
    }

    /// Returns the names directly under `owner`, such as `http` and `log` under `ctx`.
    pub fn members(&self, owner: &str) -> impl Iterator<Item = &'static str> {
        let paths = self.functions.iter().map(|function| function.signature.path());
        paths.filter_map(move |path| path.strip_prefix(owner)?.strip_prefix('.')?.split('.').next())
    }

    pub(super) fn add(&mut self, signature: &'static str, help: &'static str, body: HostFunctionBody) {
        self.functions.push(HostFunction { signature: Signature(signature), help, body, is_volatile: false });
    }

    pub(super) fn class(&mut self, name: &'static str, fields: &'static [(&'static str, &'static str)]) {
        self.classes.push(Class { name, fields });
    }

    /// Adds a pure function whose result is at most a few times the size of its arguments.
    pub(super) fn pure<A: DeserializeOwned + 'static, R: Into<Value> + 'static>(
        &mut self,
        signature: &'static str,
        help: &'static str,
        function: fn(A) -> Result<R>,
    ) {
        self.add(signature, help, pure_body(Signature(signature), move |_, args| function(args)));
    }

    /// Adds a pure function that could allocate far more than the size of its arguments. It must check the budget
    /// before it allocates.
    pub(super) fn budgeted<A: DeserializeOwned + 'static, R: Into<Value> + 'static>(
        &mut self,
        signature: &'static str,
        help: &'static str,
        function: fn(&mut Budget, A) -> Result<R>,
    ) {
        self.add(signature, help, pure_body(Signature(signature), function));
    }

    /// Like `budgeted`, for a function that reads the clock or uses random numbers. A flow's body cannot call it.
    pub(super) fn volatile<A: DeserializeOwned + 'static, R: Into<Value> + 'static>(
        &mut self,
        signature: &'static str,
        help: &'static str,
        function: fn(&mut Budget, A) -> Result<R>,
    ) {
        let signature = Signature(signature);
        self.functions.push(HostFunction { signature, help, body: pure_body(signature, function), is_volatile: true });
    }

    /// Adds a function of `ctx` that changes nothing and reaches nothing outside the hub.
    /// Its future is dropped if the call is cancelled or times out.
    pub(super) fn read_only<A, F>(&mut self, signature: &'static str, help: &'static str, function: fn(Ctx, A) -> F)
    where
        A: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        self.add(signature, help, cancellable_body(Signature(signature), function));
    }

    /// Adds a function of `ctx` that changes something or reaches outside the hub. `prepare` checks the arguments and
    /// `uses`, and returns the effect without running it. The effect is dropped if the call is cancelled or times out.
    pub(super) fn effect<A, E>(&mut self, signature: &'static str, help: &'static str, prepare: fn(Ctx, A) -> Result<E>)
    where
        A: DeserializeOwned + Send + 'static,
        E: Effect<Output = Value> + 'static,
    {
        let perform = move |ctx: Ctx, arguments| async move {
            let call = ctx.call.clone();
            let effect = prepare(ctx, arguments)?;
            call.perform(effect).await
        };
        self.add(signature, help, cancellable_body(Signature(signature), perform));
    }

    /// Adds a function of `ctx` that makes a nested call. The gate performs that call's effect and stops it cleanly
    /// when the outer call ends, so its future is not dropped here.
    pub(super) fn nested<A, F>(&mut self, signature: &'static str, help: &'static str, function: fn(Ctx, A) -> F)
    where
        A: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        self.add(signature, help, HostFunctionBody::Context(async_function(Signature(signature), function)));
    }

    /// Adds a function of a flow's `job`.
    pub(super) fn job<A, F>(&mut self, signature: &'static str, help: &'static str, function: fn(JobCall, A) -> F)
    where
        A: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        self.add(signature, help, HostFunctionBody::Job(async_function(Signature(signature), function)));
    }
}

fn pure_body<A: DeserializeOwned, R: Into<Value>>(
    signature: Signature,
    function: impl Fn(&mut Budget, A) -> Result<R> + Send + Sync + 'static,
) -> HostFunctionBody {
    HostFunctionBody::Pure(Box::new(move |budget, arguments| {
        let arguments = signature.decode_arguments(arguments)?;
        function(budget, arguments).map(Into::into).map_err(|error| match error.kind() {
            ErrorKind::Timeout | ErrorKind::Cancelled => error,
            _ => error.with_kind(ErrorKind::Failed).about(signature.path()),
        })
    }))
}

/// Wraps `function` so that its future is dropped when the call stops.
fn cancellable_body<A, F>(
    signature: Signature,
    function: impl Fn(Ctx, A) -> F + Copy + Send + Sync + 'static,
) -> HostFunctionBody
where
    A: DeserializeOwned + Send + 'static,
    F: Future<Output = Result<Value>> + Send + 'static,
{
    HostFunctionBody::Context(Box::new(move |ctx, arguments| {
        async move {
            let call = ctx.call.clone();
            let arguments = signature.decode_arguments(arguments)?;
            tokio::select! {
                biased;
                result = function(ctx, arguments) => result,
                reason = call.stopped() => Err(reason),
            }
        }
        .boxed()
    }))
}

fn async_function<Receiver, A, F>(signature: Signature, function: fn(Receiver, A) -> F) -> AsyncFunction<Receiver>
where
    Receiver: Send + 'static,
    A: DeserializeOwned + Send + 'static,
    F: Future<Output = Result<Value>> + Send + 'static,
{
    Box::new(move |receiver, arguments| {
        async move { function(receiver, signature.decode_arguments(arguments)?).await }.boxed()
    })
}
