//! The host table, and the few services that `stdlib/sandbox.lua` needs, as Lua functions.

use mlua::{FromLuaMulti, Function, IntoLuaMulti, Lua, LuaString, MultiValue, Table};

use super::convert::{self, Converter};
use super::patterns::{self, Search};
use super::{errors, step, vm};
use crate::domain::DECLARATIONS;
use crate::error::{Error, Location, Result};
use crate::host::{self, Body, TABLE};
use crate::process::workers;
use crate::schema::types;
use crate::script::Declaration;
use crate::script::conversion::Purpose;
use crate::script::frame::{self, Frame};
use crate::value::{Value, marker};

/// A Lua function that is given the current frame, and whose errors get the script's line.
pub fn function<A: FromLuaMulti, R: IntoLuaMulti>(
    lua: &Lua,
    body: impl Fn(&Lua, &Frame, A) -> Result<R> + Send + 'static,
) -> mlua::Result<Function> {
    lua.create_function(move |lua, args| {
        frame::current().and_then(|frame| body(lua, &frame, args)).map_err(|error| errors::raise(lua, error))
    })
}

pub fn host(lua: &Lua) -> Result<Table> {
    let host = lua.create_table()?;
    let lookups = TABLE
        .functions
        .iter()
        .filter(|entry| matches!(entry.body, Body::Lookup(_)))
        .map(|entry| entry.signature.path());
    host.set("members", members(lua)?)?;
    host.set("lookups", lookups.collect::<Vec<_>>())?;
    host.set("declarations", DECLARATIONS)?;
    host.set("constructors", types::CONSTRUCTORS)?;
    host.set("refinements", types::REFINEMENTS)?;
    host.set("type_marker", marker::TYPE)?;
    host.set("list_meta", convert::make_list_meta(lua)?)?;
    host.set("null", mlua::Value::NULL)?;
    host.set("basic", vm::embedded(lua, &vm::BASIC)?)?;
    host.set("bounded", vm::embedded(lua, &vm::BOUNDED)?.call::<Table>(function(lua, rehearse)?)?)?;
    host.set("order", vm::embedded(lua, &vm::ORDER)?.call::<Table>(())?)?;
    host.set("snapshot", vm::embedded(lua, &vm::SNAPSHOT)?.call::<Table>(())?)?;
    host.set("portable", lua.create_function(portable)?)?;
    host.set("caught", lua.create_function(errors::caught)?)?;
    host.set("locate", lua.create_function(errors::locate)?)?;
    host.set("check", lua.create_function(check)?)?;
    host.set("needs_ctx", function(lua, |_, frame, ()| frame.ctx().map(drop))?)?;
    host.set("declared", function(lua, declared)?)?;
    host.set("module", function(lua, module)?)?;
    host.set("file", function(lua, |_, frame, name: String| frame.read_file(&name))?)?;
    host.set("print", function(lua, print)?)?;
    host.set("no_member", function(lua, no_member)?)?;
    host.set("no_global", function(lua, no_global)?)?;
    host.set("is_assigned", function(lua, |_, frame, name: String| Ok(super::is_assigned(&frame.script, &name)))?)?;
    host.set("ctx_field", function(lua, |lua, frame, name: String| field(lua, frame, &format!("ctx.{name}"), &name))?)?;
    host.set("lookup", function(lua, |lua, frame, (path, name): (String, String)| field(lua, frame, &path, &name))?)?;
    host.set("tool", lua.create_function(tool)?)?;
    Ok(host)
}

/// The hook also fires in the sandbox's own code, between calls.
fn check(lua: &Lua, (): ()) -> mlua::Result<()> {
    frame::current().map_or(Ok(()), |frame| frame.check_stop()).map_err(|stop| errors::raise(lua, stop))
}

fn module(lua: &Lua, frame: &Frame, name: String) -> Result<Option<Function>> {
    match frame.script.module(&name) {
        Err(_) if super::is_standard_module(&name) => Ok(None),
        chunk => vm::function_of(lua, chunk?).map(Some),
    }
}

fn no_global(_: &Lua, frame: &Frame, (name, is_in_module): (String, bool)) -> Result<()> {
    super::unknown_global(&frame.script, &name, is_in_module).map_or(Ok(()), Err)
}

fn portable(lua: &Lua, (): ()) -> mlua::Result<Table> {
    let refuse = function(lua, |_, _, name: String| -> Result<()> {
        let refusal = Error::failed(format!("this part of `{name}` is not available in the sandbox"));
        Err(refusal.with_hints(super::instead_of(&name).map(String::from)))
    })?;
    vm::embedded(lua, &vm::PORTABLE)?.call(refuse)
}

/// The host table's functions, by owner and name.
pub fn members(lua: &Lua) -> Result<Table> {
    by_owner(lua, |entry| match entry.body {
        Body::Pure(_) | Body::Context(_) | Body::Job(_) => Some(blocking(lua, entry)),
        Body::Property(_) | Body::Lookup(_) => None,
    })
}

/// The functions of `ctx`, in a form that yields while it waits.
pub fn yielding_members(lua: &Lua) -> Result<Table> {
    by_owner(lua, |entry| matches!(entry.body, Body::Context(_)).then(|| yielding(lua, entry)))
}

pub fn base(lua: &Lua) -> Result<Function> {
    Ok(blocking(lua, TABLE.expect("base"))?)
}

fn by_owner(lua: &Lua, bind: impl Fn(&'static host::Function) -> Option<mlua::Result<Function>>) -> Result<Table> {
    let owners = lua.create_table()?;
    for entry in &TABLE.functions {
        let (owner, name) = entry.signature.owner_and_name();
        if let Some(function) = bind(entry).filter(|_| !owner.is_empty()) {
            let members = owners.get::<Option<Table>>(owner)?.map_or_else(|| lua.create_table(), Ok)?;
            members.set(name, function?)?;
            owners.set(owner, members)?;
        }
    }
    Ok(owners)
}

fn arguments(converter: &mut Converter, entry: &host::Function, given: &MultiValue) -> Result<Vec<Value>> {
    let names =
        entry.signature.params().map(|(name, _)| name.trim_end_matches('?')).chain(std::iter::repeat("argument"));
    given
        .iter()
        .zip(names)
        .map(|(value, name)| converter.json(value, name).map_err(|error| error.about(entry.signature.path())))
        .collect()
}

fn call(lua: &Lua, frame: &Frame, entry: &host::Function, given: &MultiValue) -> Result<mlua::Value> {
    let purpose = if matches!(entry.body, Body::Job(_)) { Purpose::WithFunctions } else { Purpose::Argument };
    let mut converter = Converter::new(lua, frame, purpose);
    let args = arguments(&mut converter, entry, given)?;
    let result = match &entry.body {
        Body::Pure(body) => frame.call_pure(body, args)?,
        _ => workers::wait(frame.call_host(entry, args, step::closures(lua, frame, converter.functions)?)?)?,
    };
    convert::to_lua(lua, &result)
}

fn blocking(lua: &Lua, entry: &'static host::Function) -> mlua::Result<Function> {
    function(lua, move |lua, frame, given| call(lua, frame, entry, &given))
}

fn yielding(lua: &Lua, entry: &'static host::Function) -> mlua::Result<Function> {
    lua.create_async_function(move |lua, given: MultiValue| async move {
        let start = |frame: &Frame| {
            frame.call_host(
                entry,
                arguments(&mut Converter::new(&lua, frame, Purpose::Argument), entry, &given)?,
                Vec::new(),
            )
        };
        let result = async { convert::to_lua(&lua, &frame::current().and_then(|frame| start(&frame))?.await?) };
        result.await.map_err(|error| errors::raise(&lua, error))
    })
}

/// `ctx.tools.NAME`. It is made in Rust, since a tail call to a Lua function would lose the script's line.
fn tool(lua: &Lua, name: String) -> mlua::Result<Function> {
    function(lua, move |lua, frame, args: mlua::Value| {
        call(lua, frame, TABLE.expect("ctx.invoke"), &(name.as_str(), args).into_lua_multi(lua)?)
    })
}

fn field(lua: &Lua, frame: &Frame, path: &str, name: &str) -> Result<mlua::Value> {
    let value = match TABLE.find(path).map(|entry| &entry.body) {
        Some(Body::Property(read)) => read(frame.ctx()?),
        Some(Body::Lookup(read)) => read(frame.ctx()?, name)?,
        _ => return Err(frame::unknown_member_error("ctx", name, TABLE.members("ctx").chain(["tools"]))),
    };
    convert::to_lua(lua, &value)
}

fn rehearse(
    _: &Lua,
    frame: &Frame,
    (text, pattern, start, search): (LuaString, LuaString, usize, LuaString),
) -> Result<()> {
    let search = match &*search.as_bytes() {
        b"plain" => Search::Plain,
        b"first" => Search::First,
        b"every" => Search::Every,
        _ => Search::Each,
    };
    patterns::rehearse(frame, &text.as_bytes(), &pattern.as_bytes(), start, search)
}

fn print(_: &Lua, frame: &Frame, (text, at_top_level): (LuaString, bool)) -> Result<()> {
    frame.print(&text.to_string_lossy(), at_top_level);
    Ok(())
}

fn no_member(_: &Lua, _: &Frame, (owner, name, known): (String, mlua::Value, Table)) -> Result<()> {
    Err(frame::unknown_member_error(
        &owner,
        &name.to_string()?,
        known.pairs::<String, mlua::Value>().flatten().map(|(name, _)| name),
    ))
}

/// Notes a declaration while a file loads, and gives the function that takes its fields.
fn declared(lua: &Lua, frame: &Frame, (keyword, name): (String, mlua::Value)) -> Result<Function> {
    let list = |lua: &Lua, change: &mut dyn FnMut(&mut Vec<Declaration>)| {
        lua.app_data_mut::<Vec<Declaration>>()
            .map(|mut all| change(&mut all))
            .ok_or_else(|| Error::failed("no file is loading"))
    };
    let name = Converter::new(lua, frame, Purpose::WithFunctions).json(&name, "name")?;
    let location = errors::location(lua).unwrap_or_else(|| Location::new(&frame.script.main.path, None));
    let (mut index, mut declaration) = (0, Some(Declaration { keyword, name, fields: Ok(Value::Null), location }));
    list(lua, &mut |all| {
        index = all.len();
        all.extend(declaration.take());
    })?;
    Ok(function(lua, move |lua, frame, fields: mlua::Value| {
        let fields = Converter::new(lua, frame, Purpose::WithFunctions).json(&fields, "fields");
        list(lua, &mut |all| all[index].fields = fields.clone())
    })?)
}
