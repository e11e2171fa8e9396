//! Rhai finds out that a function or a variable is unknown only when it gets there, so `check` looks first.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rhai::{AST, ASTNode, Engine, Expr, FnCallExpr, ParseErrorType, Stmt};

use super::ast_of;
use super::engine::{self, ENGINE};
use crate::error::Error;
use crate::host::TABLE;
use crate::schema::types;
use crate::script::{Chunk, Script, host_module_names};

/// Functions that are part of the language, and so in no package.
const KEYWORDS: [&str; 10] =
    ["print", "debug", "type_of", "Fn", "call", "curry", "is_shared", "is_def_fn", "is_def_var", "contains"];

fn known_functions(script: Option<&Script>) -> BTreeSet<String> {
    static NATIVE: LazyLock<Vec<String>> =
        LazyLock::new(|| ENGINE.collect_fn_metadata(None, |function| Some(function.metadata.name.to_string()), true));
    let own =
        script.into_iter().flat_map(Script::chunks).filter_map(|chunk| ast_of(chunk)).flat_map(AST::iter_functions);
    own.map(|function| function.name.to_owned())
        .chain(NATIVE.iter().cloned())
        .chain(KEYWORDS.map(String::from))
        .collect()
}

/// The functions of one of the host's modules, or `None` for any other module.
fn members(module: &str) -> Option<Vec<&'static str>> {
    match module {
        "t" => Some(types::CONSTRUCTORS.into()),
        _ => host_module_names().contains(module).then(|| TABLE.members(module).collect()),
    }
}

/// `signature` is as Rhai gives it: `name (types)`, or `module::name (types)`.
pub fn unknown_function(signature: &str, script: Option<&Script>) -> Error {
    let called = signature.split(" (").next().unwrap_or(signature);
    let (module, name) = called.rsplit_once("::").unwrap_or(("", called));
    let known = members(module)
        .map_or_else(|| known_functions(script), |members| members.into_iter().map(String::from).collect());
    if known.contains(name) {
        Error::failed(format!("`{called}` does not take these arguments: {signature}"))
    } else {
        Error::failed(format!("unknown function `{called}`")).suggest(name, known)
    }
}

pub fn unknown_names(script: &Script, chunk: &Chunk, ast: &AST) -> Vec<Error> {
    let (known, mut found) = (known_functions(Some(script)), Vec::new());
    let is_unknown = |call: &FnCallExpr, is_method: bool| {
        let name = call.name.as_str();
        let module = call.namespace.to_string();
        match members(&module) {
            // An import hides the host's module of that name.
            Some(_) if chunk.text.contains(&format!("as {module}")) => !known.contains(name),
            Some(members) => !members.contains(&name),
            // A method may be a closure that is kept in a map under that name.
            None if is_method
                && [":", "\":", " ="].iter().any(|after| chunk.text.contains(&format!("{name}{after}"))) =>
            {
                false
            }
            None => !call.is_operator_call() && !known.contains(name),
        }
    };
    ast.walk(&mut |path| {
        let (call, position, is_method) = match path.last() {
            Some(ASTNode::Expr(Expr::FnCall(call, position)) | ASTNode::Stmt(Stmt::FnCall(call, position))) => {
                (call, position, false)
            }
            Some(ASTNode::Expr(Expr::MethodCall(call, position))) => (call, position, true),
            _ => return true,
        };
        if is_unknown(call, is_method) {
            let called = if call.namespace.is_empty() {
                call.name.to_string()
            } else {
                format!("{}::{}", call.namespace, call.name)
            };
            found.push(unknown_function(&called, Some(script)).at(chunk.location(position.line())));
        }
        true
    });
    found.extend(unknown_variable(chunk, &known));
    found
}

fn unknown_variable(chunk: &Chunk, functions: &BTreeSet<String>) -> Option<Error> {
    static STRICT: LazyLock<Engine> = LazyLock::new(|| {
        let mut engine = engine::build();
        engine.set_strict_variables(true);
        engine
    });
    let error = STRICT.compile(&*chunk.text).err()?;
    let words = || chunk.text.split(|c: char| !c.is_alphanumeric() && c != '_');
    let unknown = match error.err_type() {
        ParseErrorType::VariableUndefined(name) if !functions.contains(name) => {
            Error::failed(format!("unknown variable `{name}`")).suggest(name, words())
        }
        ParseErrorType::ModuleUndefined(name) if !chunk.text.contains(&format!("as {name}")) => {
            Error::failed(format!("unknown module `{name}`")).suggest(name, host_module_names())
        }
        _ => return None,
    };
    Some(unknown.at(chunk.location(error.position().line())))
}
