//! Rhai. One engine serves every script, and a call evaluates its file's AST again in a fresh scope.

mod bindings;
mod convert;
mod engine;
mod errors;
mod function;
mod lint;

use std::cell::RefCell;
use std::sync::Arc;

use rhai::{AST, Dynamic, FnPtr, NativeCallContext};

pub use lint::unknown_names;

use super::frame::{self, Frame, Stage};
use super::path::Purpose;
use super::{Chunk, Code, Declaration, Target};
use crate::error::{Error, Place, Result};
use crate::process::memory;
use crate::value::Value;
use bindings::Namespace;
use convert::Converter;
use engine::ENGINE;
use function::Callable;

/// What one evaluation of a file's top level has done so far.
#[derive(Default)]
struct Session {
    /// The declaration that is being called. There is none while the file loads.
    wanted: Option<Target>,
    count: usize,
    declared: Vec<Declaration>,
    found: Option<Callable>,
}

thread_local! {
    static SESSION: RefCell<Option<Session>> = const { RefCell::new(None) };
}

fn at_top_level() -> bool {
    SESSION.with_borrow(Option::is_some)
}

pub fn compile(path: &str, text: &str) -> Result<AST> {
    let mut ast = ENGINE.compile(text).map_err(|error| errors::syntax(path, &error))?;
    ast.set_source(path);
    Ok(ast)
}

fn ast_of(chunk: &Chunk) -> Option<&AST> {
    if let Code::Rhai(ast) = &chunk.code { Some(ast) } else { None }
}

fn evaluate(frame: &Frame, wanted: Option<Target>) -> Result<Session> {
    memory::reset();
    SESSION.set(Some(Session { wanted, ..Session::default() }));
    let ran = ast_of(&frame.script.main).map(|ast| ENGINE.run_ast(ast));
    let session = SESSION.take().unwrap_or_default();
    ran.transpose().map(|_| session).map_err(|error| errors::from_rhai(*error, &frame.script.main.path))
}

pub fn declarations(frame: &Arc<Frame>) -> Result<Vec<Declaration>> {
    Ok(evaluate(frame, None)?.declared)
}

pub fn call(frame: &Arc<Frame>, target: Target, args: &Value) -> Result<Value> {
    let work = evaluate(frame, Some(target))?
        .found
        .ok_or_else(|| Error::failed("the file declared something else when it ran again"))?;
    let mut given = vec![convert::to_rhai(args)];
    match frame.stage {
        Stage::Acting(_) => given.extend([Namespace::of("ctx"), bindings::base()]),
        Stage::Replaying { .. } => given.push(Namespace::of("job")),
        Stage::Loading { .. } | Stage::Testing { .. } | Stage::Deciding(_) => {}
    }
    work.call(frame, given)
}

/// What `tool(...)` and the other declaring functions do.
fn declare(context: &NativeCallContext, keyword: &str, name: &Dynamic, fields: &Dynamic) -> Result<()> {
    let frame = frame::current()?;
    SESSION.with_borrow_mut(|session| {
        let misplaced =
            || Error::failed(format!("`{keyword}` declares, so it belongs at the top of a file and not in `run`"));
        let session = session.as_mut().ok_or_else(misplaced)?;
        match session.wanted {
            None => {
                let mut converter = Converter::new(&frame, Purpose::WithFunctions);
                let place = Place::new(
                    context.call_source().unwrap_or(&frame.script.main.path),
                    context.call_position().line(),
                );
                let (name, fields) = (converter.json(name, "name")?, converter.json(fields, "fields"));
                session.declared.push(Declaration { keyword: keyword.to_owned(), name, fields, place });
            }
            Some(target) if target.declaration == session.count => {
                let field = |outer: Dynamic, name: &&str| outer.flatten().try_cast::<rhai::Map>()?.remove(*name);
                let function = target
                    .field
                    .iter()
                    .try_fold(fields.clone(), field)
                    .and_then(|found| found.flatten().try_cast::<FnPtr>());
                session.found = function.map(|function| Callable::new(context, function));
            }
            Some(_) => {}
        }
        session.count += 1;
        Ok(())
    })
}
