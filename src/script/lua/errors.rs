//! Errors on their way into a Lua script, and out of one.

use std::sync::LazyLock;

use mlua::{Lua, MetaMethod, MultiValue, UserData, UserDataMethods};
use regex::Regex;

use super::convert::Converter;
use crate::error::{Error, Location, Result};
use crate::script::conversion::Purpose;
use crate::script::frame;
use crate::value;

/// A host error as a script holds it: it has `kind` and `message`, and reads as its message.
pub struct Raised(pub Error);

impl UserData for Raised {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::ToString, |_, raised, ()| Ok(raised.0.message().to_owned()));
        methods.add_meta_function(MetaMethod::Concat, |_, (left, right): (mlua::Value, mlua::Value)| {
            Ok([left.to_string()?, right.to_string()?].concat())
        });
        methods.add_meta_method(MetaMethod::Index, |lua, raised, key: String| {
            let message = lua.pack(raised.0.message())?;
            match key.as_str() {
                "kind" => lua.pack(raised.0.kind().as_str()),
                "message" => Ok(message),
                _ => string_method(lua, &key, message),
            }
        });
    }
}

/// Lets `problem:find("...")` work on a host error as it does on a string.
fn string_method(lua: &Lua, name: &str, message: mlua::Value) -> mlua::Result<mlua::Value> {
    let members =
        lua.type_metatable::<mlua::LuaString>().map(|meta| meta.raw_get::<mlua::Table>("__index")).transpose()?;
    let Some(mlua::Value::Function(method)) = members.map(|members| members.raw_get(name)).transpose()? else {
        return Ok(mlua::Nil);
    };
    lua.pack(lua.create_function(move |_, (_, mut rest): (mlua::Value, MultiValue)| {
        rest.push_front(message.clone());
        method.call::<MultiValue>(rest)
    })?)
}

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
    frame::current().map_or_else(|_| Error::failed("the script ran out of memory"), |frame| frame.out_of_memory())
}

/// The script's line that is running, skipping the sandbox's own code.
pub fn location(lua: &Lua) -> Option<Location> {
    const DEEPEST: usize = 12;
    let in_script = |debug: &mlua::debug::Debug| {
        Some(Location::new(debug.source().source?.strip_prefix('@')?, debug.current_line()))
    };
    (0..DEEPEST).map_while(|level| lua.inspect_stack(level, in_script)).flatten().next()
}

pub fn raise(lua: &Lua, error: Error) -> mlua::Error {
    mlua::Error::external(error.at(location(lua)))
}

/// Lua begins a message with `file:line:`, and cuts a long file name short with `...`.
fn from_message(message: &str) -> Error {
    static PREFIX: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(sandbox|[^:\n]*\.(?i:lua)):(\d+): ").expect("valid"));
    let message = message.split("\nstack traceback:").next().unwrap_or(message);
    let Some(prefix) = PREFIX.captures(message) else { return Error::failed(message) };
    let whole_name = &prefix[1] != "sandbox" && !prefix[1].starts_with("...");
    Error::failed(&message[prefix[0].len()..]).at(whole_name.then(|| Location::new(&prefix[1], prefix[2].parse().ok())))
}

pub fn syntax(path: &str, error: mlua::Error) -> Error {
    let mlua::Error::SyntaxError { message, .. } = error else {
        return Error::from(error).at(Location::new(path, None));
    };
    let mut parts = message.splitn(3, ':').skip(1);
    let (line, text) = (parts.next().and_then(|line| line.parse().ok()), parts.next().unwrap_or(&message).trim());
    let hint = match text {
        _ if text.starts_with("'}' expected") => "look for a missing comma or `}` just before it",
        _ if text.starts_with("'end' expected") => "every `function`, `if`, `for` and `while` needs its `end`",
        _ => "this is not valid Lua 5.4: look at that line and the one before it",
    };
    Error::invalid(text).at(Location::new(path, line)).hint(hint)
}

fn from_value(lua: &Lua, problem: mlua::Value) -> Error {
    match problem {
        mlua::Value::Error(error) => Error::from(*error),
        mlua::Value::String(text) if text == "not enough memory" => out_of_memory(),
        mlua::Value::String(text) => from_message(&text.to_string_lossy()),
        mlua::Value::UserData(data) if let Ok(raised) = data.borrow::<Raised>() => raised.0.clone(),
        other => {
            let thrown =
                frame::current().and_then(|frame| Converter::new(lua, &frame, Purpose::Result).json(&other, "error"));
            thrown.map_or_else(|unfit| unfit, |thrown| value::thrown_error(&thrown))
        }
    }
}

/// What a script's `pcall` gives for `problem`.
pub fn caught(lua: &Lua, problem: mlua::Value) -> mlua::Result<mlua::Value> {
    match problem {
        mlua::Value::Error(error) => lua.pack(Raised(Error::from(*error))),
        own => Ok(own),
    }
}

/// Runs where an uncaught error happens, while its line is still known.
pub fn locate(lua: &Lua, problem: mlua::Value) -> mlua::Result<Raised> {
    Ok(Raised(from_value(lua, problem).at(location(lua))))
}

/// Reads what the sandbox's `protected` gave.
pub fn outcome(lua: &Lua, returned: mlua::Result<(bool, mlua::Value)>) -> Result<mlua::Value> {
    match returned? {
        (true, value) => Ok(value),
        (false, problem) => Err(from_value(lua, problem)),
    }
}
