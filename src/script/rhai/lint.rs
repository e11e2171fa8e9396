//! Finds unknown functions and variables for `hubrun check`. Rhai itself reports one only when it is reached.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rhai::{AST, ASTNode, Engine, Expr, FnCallExpr, ParseErrorType, Stmt};

use super::engine::{self, ENGINE};
use super::known_functions::{self, host_module_members, unknown_function_error};
use crate::error::Error;
use crate::script::{Chunk, Script, host_module_names};

pub fn unknown_names(script: &Script, chunk: &Chunk, ast: &AST) -> Vec<Error> {
    let functions = known_functions::names(&ENGINE, Some(script));
    let mut errors = Vec::new();
    ast.walk(&mut |path| {
        let (call, position, is_method) = match path.last() {
            Some(ASTNode::Expr(Expr::FnCall(call, position)) | ASTNode::Stmt(Stmt::FnCall(call, position))) => {
                (call, position, false)
            }
            Some(ASTNode::Expr(Expr::MethodCall(call, position))) => (call, position, true),
            _ => return true,
        };
        if !is_known_call(chunk, &functions, call, is_method) {
            let error = unknown_function_error(&ENGINE, &qualified_name(call), Some(script));
            errors.push(error.at(chunk.location(position.line())));
        }
        true
    });
    errors.extend(first_unknown_variable(chunk, &functions));
    errors
}

fn is_known_call(chunk: &Chunk, functions: &BTreeSet<String>, call: &FnCallExpr, is_method: bool) -> bool {
    let name = call.name.as_str();
    let module = call.namespace.to_string();
    match host_module_members(&module) {
        // An import hides the host's module of that name.
        Some(_) if has_import_alias(chunk, &module) => functions.contains(name),
        Some(members) => members.contains(&name),
        // A method may be a closure that is stored in a map under that name.
        None if is_method && is_used_as_key(chunk, name) => true,
        None => call.is_operator_call() || functions.contains(name),
    }
}

fn has_import_alias(chunk: &Chunk, alias: &str) -> bool {
    chunk.text.contains(&format!("as {alias}"))
}

fn is_used_as_key(chunk: &Chunk, name: &str) -> bool {
    [":", "\":", " ="].iter().any(|suffix| chunk.text.contains(&format!("{name}{suffix}")))
}

fn qualified_name(call: &FnCallExpr) -> String {
    if call.namespace.is_empty() { call.name.to_string() } else { format!("{}::{}", call.namespace, call.name) }
}

/// Compiles the chunk again in Rhai's strict mode, which stops at the first unknown variable or module.
fn first_unknown_variable(chunk: &Chunk, functions: &BTreeSet<String>) -> Option<Error> {
    static STRICT_ENGINE: LazyLock<Engine> = LazyLock::new(|| {
        let mut engine = engine::build();
        engine.set_strict_variables(true);
        engine
    });
    let parse_error = STRICT_ENGINE.compile(&*chunk.text).err()?;
    let error = match parse_error.err_type() {
        ParseErrorType::VariableUndefined(name) if !functions.contains(name) => {
            let words = chunk.text.split(|c: char| !c.is_alphanumeric() && c != '_');
            Error::failed(format!("unknown variable `{name}`")).suggest(name, words)
        }
        ParseErrorType::ModuleUndefined(name) if !has_import_alias(chunk, name) => {
            Error::failed(format!("unknown module `{name}`")).suggest(name, host_module_names())
        }
        _ => return None,
    };
    Some(error.at(chunk.location(parse_error.position().line())))
}
