//! Runs a file's top level, and collects what its declaring functions such as `tool` are given.

use std::cell::RefCell;
use std::collections::HashMap;

use rhai::{Dynamic, Engine, FnPtr, NativeCallContext};

use super::callable::Callable;
use super::convert::RhaiConverter;
use super::errors;
use crate::error::{Error, Location, Result};
use crate::script::conversion::Purpose;
use crate::script::declaration::{Declaration, FieldPath};
use crate::script::frame::{self, Frame};

/// What one run of a file's top level has collected so far.
#[derive(Default)]
pub struct TopLevelRun {
    /// The field whose functions are collected. While the file loads it is `None`, and declarations are collected.
    field: Option<FieldPath>,
    declaration_count: usize,
    pub declarations: Vec<Declaration>,
    /// The function in `field` of each declaration, by the declaration's index.
    pub functions: HashMap<usize, Callable>,
}

thread_local! {
    static CURRENT: RefCell<Option<TopLevelRun>> = const { RefCell::new(None) };
}

pub fn is_running() -> bool {
    CURRENT.with_borrow(Option::is_some)
}

pub fn evaluate(engine: &Engine, frame: &Frame, field: Option<FieldPath>) -> Result<TopLevelRun> {
    let main = &frame.script.main;
    CURRENT.set(Some(TopLevelRun { field, ..TopLevelRun::default() }));
    let result = main.rhai_code().map_or(Ok(()), |code| engine.run_ast(&code.ast));
    let run = CURRENT.take().unwrap_or_default();
    result.map_err(|error| errors::from_rhai(engine, *error, &main.path))?;
    Ok(run)
}

/// Implements `tool(...)` and the other declaring functions.
pub fn declare(context: &NativeCallContext, keyword: &str, name: &Dynamic, fields: &Dynamic) -> Result<()> {
    let frame = frame::current()?;
    CURRENT.with_borrow_mut(|run| {
        let Some(run) = run else {
            let message =
                format!("`{keyword}` is a declaration, so it belongs at the top level of a file and not in `run`");
            return Err(Error::failed(message));
        };
        match run.field {
            None => run.declarations.push(to_declaration(context, &frame, keyword, name, fields)?),
            Some(path) => {
                if let Some(function) = function_at(fields, path) {
                    run.functions.insert(run.declaration_count, Callable::new(context, function));
                }
            }
        }
        run.declaration_count += 1;
        Ok(())
    })
}

fn to_declaration(
    context: &NativeCallContext,
    frame: &Frame,
    keyword: &str,
    name: &Dynamic,
    fields: &Dynamic,
) -> Result<Declaration> {
    let mut converter = RhaiConverter::new(context.engine(), frame, Purpose::WithFunctions);
    let file = context.call_source().unwrap_or(&frame.script.main.path);
    Ok(Declaration {
        keyword: keyword.to_owned(),
        name: converter.convert(name, "name")?,
        fields: converter.convert(fields, "fields"),
        location: Location::new(file, context.call_position().line()),
    })
}

fn function_at(fields: &Dynamic, path: FieldPath) -> Option<FnPtr> {
    let mut value = fields.clone();
    for key in path {
        value = value.flatten().try_cast::<rhai::Map>()?.remove(*key)?;
    }
    value.flatten().try_cast()
}
