//! Rhai. One engine serves every script. A call gets its function as the file's top level leaves it, with a copy of
//! what that captured.

mod bindings;
mod bounded;
mod captures;
mod convert;
mod engine;
mod errors;
mod function;
mod lint;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rhai::{AST, Dynamic, FnPtr, NativeCallContext};

pub use lint::unknown_names;

use super::conversion::Purpose;
use super::frame::{self, Frame, Stage};
use super::{Chunk, Declaration, Target};
use crate::error::{Error, Location, Result};
use crate::process::memory;
use crate::value::Value;
use bindings::Namespace;
use convert::Converter;
use engine::ENGINE;
use function::{Callable, Prototype};

/// One field of each declaration, such as its `run`, by the field and the declaration's position. A function is
/// here if a copy of it is as good as a new run of the top level.
#[derive(Default)]
pub struct PrototypeCache(Mutex<HashMap<&'static [&'static str], ByDeclaration>>);
type ByDeclaration = HashMap<usize, Arc<Prototype>>;

/// What one evaluation of a file's top level has done so far.
#[derive(Default)]
struct Session {
    /// The field whose functions are wanted. There is none while the file loads.
    field: Option<&'static [&'static str]>,
    count: usize,
    declared: Vec<Declaration>,
    functions: HashMap<usize, Callable>,
}

thread_local! {
    static SESSION: RefCell<Option<Session>> = const { RefCell::new(None) };
}

fn at_top_level() -> bool {
    SESSION.with_borrow(Option::is_some)
}

pub struct RhaiCode {
    pub ast: AST,
    /// The most parameters that a function of each name has.
    arities: HashMap<String, usize>,
}

pub fn compile(path: &str, text: &str) -> Result<RhaiCode> {
    let mut ast = ENGINE.compile(text).map_err(|error| errors::syntax(path, &error))?;
    ast.set_source(path);
    let mut arities = HashMap::new();
    for function in ast.iter_functions() {
        let most = arities.entry(function.name.to_owned()).or_insert(0);
        *most = function.params.len().max(*most);
    }
    Ok(RhaiCode { ast, arities })
}

fn ast_of(chunk: &Chunk) -> Option<&AST> {
    if let Some(code) = chunk.rhai_code() { Some(&code.ast) } else { None }
}

fn arity_of(chunk: &Chunk, function: &str) -> Option<usize> {
    if let Some(code) = chunk.rhai_code() { code.arities.get(function).copied() } else { None }
}

fn evaluate(frame: &Frame, field: Option<&'static [&'static str]>) -> Result<Session> {
    SESSION.set(Some(Session { field, ..Session::default() }));
    let ran = ast_of(&frame.script.main).map(|ast| ENGINE.run_ast(ast));
    let session = SESSION.take().unwrap_or_default();
    ran.transpose().map(|_| session).map_err(|error| errors::from_rhai(*error, &frame.script.main.path))
}

pub fn declarations(frame: &Arc<Frame>) -> Result<Vec<Declaration>> {
    memory::reset();
    let _captures = captures::Scope::begin();
    Ok(evaluate(frame, None)?.declared)
}

fn function_for(frame: &Frame, Target { declaration, field }: Target) -> Result<Callable> {
    let cache = &frame.script.rhai_prototypes.0;
    let cached = cache.lock().get(field).map(|prototypes| prototypes.get(&declaration).cloned());
    if let Some(Some(prototype)) = cached {
        return Ok(prototype.instantiate());
    }
    let mut functions = evaluate(frame, Some(field))?.functions;
    if cached.is_none() {
        // A captured variable could also be reached through a module or a global constant, which are not copied.
        let has_other_ways = !frame.script.modules.is_empty() || frame.script.main.text.contains("global");
        let can_be_copied = !captures::any(|variable| has_other_ways || !captures::holds_plain_data(variable));
        let prototypes =
            memory::uncounted(|| if can_be_copied { Prototype::of_all(&functions) } else { HashMap::new() });
        cache.lock().insert(field, prototypes);
    }
    functions.remove(&declaration).ok_or_else(|| Error::failed("the file declared something else when it ran again"))
}

pub fn call(frame: &Arc<Frame>, target: Target, args: &Value) -> Result<Value> {
    memory::reset();
    let _captures = captures::Scope::begin();
    let work = function_for(frame, target)?;
    let params = frame.call().and_then(|call| call.params.as_deref());
    let mut given = vec![convert::arguments(args, params)];
    match frame.stage {
        Stage::Executing(_) => given.extend([Namespace::of("ctx"), bindings::base()]),
        Stage::Replaying { .. } => given.push(Namespace::of("job")),
        Stage::Loading { .. } | Stage::Testing { .. } | Stage::EvaluatingCondition(_) => {}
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
        match session.field {
            None => {
                let mut converter = Converter::new(&frame, Purpose::WithFunctions);
                let location = Location::new(
                    context.call_source().unwrap_or(&frame.script.main.path),
                    context.call_position().line(),
                );
                let (name, fields) = (converter.json(name, "name")?, converter.json(fields, "fields"));
                session.declared.push(Declaration { keyword: keyword.to_owned(), name, fields, location });
            }
            Some(path) => {
                let field = |outer: Dynamic, name: &&str| outer.flatten().try_cast::<rhai::Map>()?.remove(*name);
                let found = path.iter().try_fold(fields.clone(), field);
                if let Some(function) = found.and_then(|found| found.flatten().try_cast::<FnPtr>()) {
                    session.functions.insert(session.count, Callable::new(context, function));
                }
            }
        }
        session.count += 1;
        Ok(())
    })
}
