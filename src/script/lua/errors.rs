//! Converts errors as they enter and leave a Lua script.

use std::sync::LazyLock;

use mlua::Lua;
use regex::Regex;

use super::convert::LuaConverter;
use super::raised::Raised;
use crate::error::{Error, Location, Result};
use crate::script::conversion::Purpose;
use crate::script::frame;
use crate::value;

/// How far up the stack to look for a line of the script.
const MAX_STACK_LEVELS: usize = 12;

impl From<mlua::Error> for Error {
    fn from(error: mlua::Error) -> Self {
        match error {
            mlua::Error::CallbackError { cause, .. } => Self::from(mlua::Error::clone(&cause)),
            mlua::Error::MemoryError(_) => out_of_memory(),
            mlua::Error::RuntimeError(message) => from_message(&message),
            other => other.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::failed(other.to_string())),
        }
    }
}

fn out_of_memory() -> Error {
    match frame::current() {
        Ok(frame) => frame.out_of_memory(),
        Err(_) => Error::failed("the script ran out of memory"),
    }
}

/// Returns the line of the script that is running. It skips the sandbox's own code, whose name has no `@`.
pub fn current_location(lua: &Lua) -> Option<Location> {
    let script_location = |debug: &mlua::debug::Debug| {
        let source = debug.source().source?;
        Some(Location::new(source.strip_prefix('@')?, debug.current_line()))
    };
    for level in 0..MAX_STACK_LEVELS {
        if let Some(location) = lua.inspect_stack(level, script_location)? {
            return Some(location);
        }
    }
    None
}

/// Converts a host error for raising in the script, and adds the script's line to it.
pub fn raise(lua: &Lua, error: Error) -> mlua::Error {
    mlua::Error::external(error.at(current_location(lua)))
}

/// Lua starts a message with `file:line:`, and replaces the start of a long file name with `...`.
fn from_message(message: &str) -> Error {
    static PREFIX: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(sandbox|[^:\n]*\.(?i:lua)):(\d+): ").expect("valid"));
    let message = message.split("\nstack traceback:").next().unwrap_or(message);
    let Some(prefix) = PREFIX.captures(message) else { return Error::failed(message) };
    let error = Error::failed(&message[prefix[0].len()..]);
    let file = &prefix[1];
    if file == "sandbox" || file.starts_with("...") {
        return error;
    }
    error.at(Location::new(file, prefix[2].parse().ok()))
}

pub fn from_syntax_error(path: &str, error: mlua::Error) -> Error {
    let mlua::Error::SyntaxError { message, .. } = error else {
        return Error::from(error).at(Location::new(path, None));
    };
    // The message has the form `file:line: text`.
    let mut parts = message.splitn(3, ':').skip(1);
    let line = parts.next().and_then(|line| line.parse().ok());
    let text = parts.next().unwrap_or(&message).trim();
    let hint = if text.starts_with("'}' expected") {
        "look for a missing comma or `}` just before it"
    } else if text.starts_with("'end' expected") {
        "every `function`, `if`, `for` and `while` needs its `end`"
    } else {
        "this is not valid Lua 5.4: look at that line and the one before it"
    };
    Error::invalid(text).at(Location::new(path, line)).hint(hint)
}

fn from_thrown(lua: &Lua, thrown: mlua::Value) -> Error {
    match thrown {
        mlua::Value::Error(error) => Error::from(*error),
        mlua::Value::String(text) if text == "not enough memory" => out_of_memory(),
        mlua::Value::String(text) => from_message(&text.to_string_lossy()),
        mlua::Value::UserData(data) if let Ok(raised) = data.borrow::<Raised>() => raised.0.clone(),
        other => {
            let converted = frame::current()
                .and_then(|frame| LuaConverter::new(lua, &frame, Purpose::Result).convert(&other, "error"));
            match converted {
                Ok(json) => value::thrown_error(&json),
                Err(conversion_error) => conversion_error,
            }
        }
    }
}

/// Returns what a script's `pcall` returns for `thrown`. A value that the script threw itself is unchanged.
pub fn wrap_caught_error(lua: &Lua, thrown: mlua::Value) -> mlua::Result<mlua::Value> {
    match thrown {
        mlua::Value::Error(error) => lua.pack(Raised(Error::from(*error))),
        other => Ok(other),
    }
}

/// The message handler for an uncaught error. It runs before the stack unwinds, while the line is still known.
pub fn locate_error(lua: &Lua, thrown: mlua::Value) -> mlua::Result<Raised> {
    Ok(Raised(from_thrown(lua, thrown).at(current_location(lua))))
}

/// Converts the status and value that the sandbox's `protected_call` returned.
pub fn from_protected_call(lua: &Lua, returned: mlua::Result<(bool, mlua::Value)>) -> Result<mlua::Value> {
    let (succeeded, value) = returned?;
    if succeeded { Ok(value) } else { Err(from_thrown(lua, value)) }
}
