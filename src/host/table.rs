//! How a typed Rust function becomes a row of the host table.

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::{Ctx, JobUse};
use crate::budget::Budget;
use crate::domain::Effect;
use crate::error::{Error, ErrorKind, Result};
use crate::value::{self, Value};

pub type Pure = Box<dyn Fn(&mut Budget, Vec<Value>) -> Result<Value> + Send + Sync>;
type Later<With> = Box<dyn Fn(With, Vec<Value>) -> BoxFuture<'static, Result<Value>> + Send + Sync>;

pub enum Body {
    /// Has no effect, so it needs no `ctx`.
    Pure(Pure),
    /// A function of `ctx`.
    Context(Later<Ctx>),
    Job(Later<JobUse>),
    /// A field, such as `ctx.caller`.
    Property(fn(&Ctx) -> Value),
    /// A table with any keys, such as `ctx.env`.
    Lookup(fn(&Ctx, &str) -> Result<Value>),
}

pub struct Function {
    pub signature: Signature,
    pub help: &'static str,
    pub body: Body,
}

/// `path(name: type, ...): type` or `path: type`, with LuaCATS types. A `?` after a name makes it optional.
#[derive(Clone, Copy)]
pub struct Signature(pub &'static str);

impl Signature {
    /// For example `ctx.http.get`.
    pub fn path(self) -> &'static str {
        self.0.split(['(', ':']).next().unwrap_or_default()
    }

    /// For example `ctx.http` and `get`.
    pub fn owner_and_name(self) -> (&'static str, &'static str) {
        self.path().rsplit_once('.').unwrap_or(("", self.path()))
    }

    /// Each parameter's name and type.
    pub fn params(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let inside = self.0.split_once('(').and_then(|(_, rest)| rest.split_once(')')).map_or("", |(inside, _)| inside);
        inside.split(", ").filter_map(|param| param.split_once(": "))
    }

    pub fn returns(self) -> Option<&'static str> {
        self.0.rsplit(')').next()?.split_once(": ").map(|(_, returns)| returns)
    }

    /// A wrong use is the script's mistake, not its caller's, so it fails the call and is not `invalid`.
    fn arguments<A: DeserializeOwned>(self, mut given: Vec<Value>) -> Result<A> {
        let count = self.params().count();
        let decoded = if given.iter().skip(count).all(Value::is_null) {
            given.resize(count, Value::Null);
            value::decode(Value::Array(given))
        } else {
            Err(Error::failed(format!("it takes at most {count} arguments")))
        };
        decoded.map_err(|error| {
            let name = |text: String, (index, (name, _)): (usize, (&str, _))| {
                text.replace(&format!("`[{index}]"), &format!("`{}", name.trim_end_matches('?')))
            };
            let error = error.map_text(|text| self.params().enumerate().fold(text.to_owned(), name));
            error.with_kind(ErrorKind::Failed).about(self.path()).hint(format!("it is called as {}", self.0))
        })
    }
}

/// A table of options or results, for the stubs and the reference: each field's `name: type`, and its help.
pub struct Class {
    pub name: &'static str,
    pub fields: &'static [(&'static str, &'static str)],
}

#[derive(Default)]
pub struct Table {
    pub functions: Vec<Function>,
    pub classes: Vec<Class>,
}

impl Table {
    pub fn find(&self, path: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.signature.path() == path)
    }

    /// A function that a language binds in a way of its own.
    pub fn expect(&self, path: &str) -> &Function {
        self.find(path).unwrap_or_else(|| panic!("{path} is in the host table"))
    }

    /// The names directly under `owner`, such as `http` and `log` under `ctx`.
    pub fn members(&self, owner: &str) -> impl Iterator<Item = &'static str> {
        let paths = self.functions.iter().map(|function| function.signature.path());
        paths.filter_map(move |path| path.strip_prefix(owner)?.strip_prefix('.')?.split('.').next())
    }

    pub(super) fn add(&mut self, signature: &'static str, help: &'static str, body: Body) {
        self.functions.push(Function { signature: Signature(signature), help, body });
    }

    pub(super) fn class(&mut self, name: &'static str, fields: &'static [(&'static str, &'static str)]) {
        self.classes.push(Class { name, fields });
    }

    /// For a function whose result is at most a few times the size of its arguments.
    pub(super) fn pure<A: DeserializeOwned + 'static, R: Into<Value> + 'static>(
        &mut self,
        signature: &'static str,
        help: &'static str,
        function: fn(A) -> Result<R>,
    ) {
        self.add(signature, help, pure(Signature(signature), move |_, args| function(args)));
    }

    /// For a pure function that could make far more than it is given.
    pub(super) fn budgeted<A: DeserializeOwned + 'static, R: Into<Value> + 'static>(
        &mut self,
        signature: &'static str,
        help: &'static str,
        function: fn(&mut Budget, A) -> Result<R>,
    ) {
        self.add(signature, help, pure(Signature(signature), function));
    }

    /// For a function of `ctx` that changes nothing and reaches nothing outside the hub.
    /// It is dropped where it waits when its call ends.
    pub(super) fn read_only<A, F>(&mut self, signature: &'static str, help: &'static str, function: fn(Ctx, A) -> F)
    where
        A: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        self.add(signature, help, until_stopped(Signature(signature), function));
    }

    /// For a function of `ctx` that changes something or reaches outside the hub. `prepare` checks the arguments and
    /// `uses`, and returns the effect without running it. The effect is dropped where it waits when its call ends.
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
        self.add(signature, help, until_stopped(Signature(signature), perform));
    }

    /// For a function of `ctx` that makes a nested call. The gate performs that call's effect, and ends it in good
    /// order when the outer call ends.
    pub(super) fn nested<A, F>(&mut self, signature: &'static str, help: &'static str, function: fn(Ctx, A) -> F)
    where
        A: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        self.add(signature, help, Body::Context(later(Signature(signature), function)));
    }

    pub(super) fn job<A, F>(&mut self, signature: &'static str, help: &'static str, function: fn(JobUse, A) -> F)
    where
        A: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        self.add(signature, help, Body::Job(later(Signature(signature), function)));
    }
}

fn pure<A: DeserializeOwned, R: Into<Value>>(
    signature: Signature,
    function: impl Fn(&mut Budget, A) -> Result<R> + Send + Sync + 'static,
) -> Body {
    Body::Pure(Box::new(move |budget, given| {
        function(budget, signature.arguments(given)?).map(Into::into).map_err(|error| match error.kind() {
            ErrorKind::Timeout | ErrorKind::Cancelled => error,
            _ => error.with_kind(ErrorKind::Failed).about(signature.path()),
        })
    }))
}

fn until_stopped<A, F>(signature: Signature, function: impl Fn(Ctx, A) -> F + Copy + Send + Sync + 'static) -> Body
where
    A: DeserializeOwned + Send + 'static,
    F: Future<Output = Result<Value>> + Send + 'static,
{
    Body::Context(Box::new(move |ctx, given| {
        async move {
            let call = ctx.call.clone();
            let arguments = signature.arguments(given)?;
            tokio::select! {
                biased;
                result = function(ctx, arguments) => result,
                reason = call.stopped() => Err(reason),
            }
        }
        .boxed()
    }))
}

fn later<With, A, F>(signature: Signature, function: fn(With, A) -> F) -> Later<With>
where
    With: Send + 'static,
    A: DeserializeOwned + Send + 'static,
    F: Future<Output = Result<Value>> + Send + 'static,
{
    Box::new(move |with, given| async move { function(with, signature.arguments(given)?).await }.boxed())
}
