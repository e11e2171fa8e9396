//! Builds a VM, with the `host` table that `stdlib/sandbox.lua` receives. The class `Host` in that file lists the
//! table's keys, and the two must agree.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use mlua::{AppDataRefMut, Function, Lua, LuaString, Table};

use super::convert::{self, LuaConverter};
use super::host_functions::{self, create_function};
use super::patterns::{self, SearchKind};
use super::vm::Vm;
use super::{chunk_cache, errors, globals, stdlib, step};
use crate::domain::DECLARATIONS;
use crate::error::{Error, Location, Result};
use crate::host::{HostFunctionBody, TABLE};
use crate::schema::types;
use crate::script::conversion::Purpose;
use crate::script::frame::{self, Frame};
use crate::script::{Declaration, host_module_names};
use crate::value::{Value, marker};

pub fn new_vm() -> Result<Arc<Vm>> {
    Vm::new(create_host)
}

/// Returns the names of the globals that the sandbox provides.
pub fn provided_globals() -> &'static [String] {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
        let mut names = read_shared_globals().unwrap_or_default();
        names.extend(host_module_names().into_iter().chain(DECLARATIONS).map(String::from));
        names
    });
    &NAMES
}

fn read_shared_globals() -> Result<Vec<String>> {
    let vm = new_vm()?;
    let shared: HashMap<String, mlua::Value> = vm.sandbox.exports.get("shared")?;
    Ok(shared.into_keys().collect())
}

fn create_host(lua: &Lua) -> Result<Table> {
    let host = lua.create_table()?;
    host.set("members", bind_members(lua)?)?;
    host.set("lookup_paths", lookup_paths())?;
    host.set("declarations", DECLARATIONS)?;
    host.set("constructors", types::CONSTRUCTORS)?;
    host.set("refinements", types::REFINEMENTS)?;
    host.set("type_marker", marker::TYPE)?;
    host.set("list_meta", convert::create_list_metatable(lua)?)?;
    host.set("null", mlua::Value::NULL)?;

    host.set("load_basic", stdlib::BASIC.load(lua)?)?;
    host.set("load_freeze", stdlib::FREEZE.load(lua)?)?;
    host.set("load_schema", stdlib::SCHEMA.load(lua)?)?;
    host.set("load_ctx", stdlib::CTX.load(lua)?)?;
    host.set("load_calls", stdlib::CALLS.load(lua)?)?;
    host.set("bounded", stdlib::BOUNDED.load(lua)?.call::<Table>(create_function(lua, simulate_search)?)?)?;
    host.set("order", stdlib::ORDER.load(lua)?.call::<Table>(())?)?;
    host.set("snapshot", stdlib::SNAPSHOT.load(lua)?.call::<Table>(())?)?;
    host.set("load_portable", lua.create_function(load_portable)?)?;

    host.set("wrap_caught_error", lua.create_function(errors::wrap_caught_error)?)?;
    host.set("locate_error", lua.create_function(errors::locate_error)?)?;
    host.set("check_stop", lua.create_function(check_stop)?)?;
    host.set("require_ctx", create_function(lua, require_ctx)?)?;
    host.set("record_declaration", create_function(lua, record_declaration)?)?;
    host.set("load_module", create_function(lua, load_module)?)?;
    host.set("file", create_function(lua, read_file)?)?;
    host.set("print", create_function(lua, print)?)?;
    host.set("raise_unknown_member", create_function(lua, raise_unknown_member)?)?;
    host.set("check_global", create_function(lua, check_global)?)?;
    host.set("is_assigned", create_function(lua, is_assigned)?)?;
    host.set("ctx_field", create_function(lua, ctx_field)?)?;
    host.set("trigger", create_function(lua, |lua, frame, ()| convert::to_lua(lua, &frame.trigger()?))?)?;
    host.set("lookup", create_function(lua, lookup)?)?;
    host.set("bind_tool", lua.create_function(host_functions::bind_tool)?)?;
    Ok(host)
}

fn bind_members(lua: &Lua) -> Result<Table> {
    host_functions::bind_by_owner(lua, |body| match body {
        HostFunctionBody::Pure(_) | HostFunctionBody::Context(_) => Some(host_functions::bind_blocking),
        HostFunctionBody::Job(_) => Some(step::bind_job_function),
        HostFunctionBody::Property(_) | HostFunctionBody::Trigger | HostFunctionBody::Lookup(_) => None,
    })
}

fn lookup_paths() -> Vec<&'static str> {
    let lookups = TABLE.functions.iter().filter(|entry| matches!(entry.body, HostFunctionBody::Lookup(_)));
    lookups.map(|entry| entry.signature.path()).collect()
}

fn simulate_search(
    _: &Lua,
    frame: &Frame,
    (text, pattern, start, kind): (LuaString, LuaString, usize, LuaString),
) -> Result<()> {
    let kind = match &*kind.as_bytes() {
        b"plain" => SearchKind::Plain,
        b"first" => SearchKind::First,
        b"gsub" => SearchKind::Gsub,
        _ => SearchKind::Gmatch,
    };
    patterns::simulate_search(frame, &text.as_bytes(), &pattern.as_bytes(), start, kind)
}

fn load_portable(lua: &Lua, (): ()) -> mlua::Result<Table> {
    let raise_unavailable = create_function(lua, |_, _, name: String| -> Result<()> {
        let error = Error::failed(format!("this part of `{name}` is not available in the sandbox"));
        Err(error.with_hints(globals::replacement_hint(&name).map(String::from)))
    })?;
    stdlib::PORTABLE.load(lua)?.call(raise_unavailable)
}

fn check_stop(lua: &Lua, (): ()) -> mlua::Result<()> {
    // The instruction hook also fires in the sandbox's own code between calls, when there is no frame.
    let Ok(frame) = frame::current() else { return Ok(()) };
    frame.check_stop().map_err(|error| errors::raise(lua, error))
}

fn require_ctx(_: &Lua, frame: &Frame, (): ()) -> Result<()> {
    frame.ctx()?;
    Ok(())
}

/// Records a declaration while a file loads, and returns the function that takes its fields.
fn record_declaration(lua: &Lua, frame: &Frame, (keyword, name): (String, mlua::Value)) -> Result<Function> {
    let name = LuaConverter::new(lua, frame, Purpose::WithFunctions).convert(&name, "name")?;
    let location = errors::current_location(lua).unwrap_or_else(|| Location::new(&frame.script.main.path, None));
    let index = recorded_declarations(lua)?.len();
    recorded_declarations(lua)?.push(Declaration { keyword, name, fields: Ok(Value::Null), location });

    let set_fields = create_function(lua, move |lua, frame, fields: mlua::Value| {
        let fields = LuaConverter::new(lua, frame, Purpose::WithFunctions).convert(&fields, "fields");
        recorded_declarations(lua)?[index].fields = fields;
        Ok(())
    })?;
    Ok(set_fields)
}

fn recorded_declarations(lua: &Lua) -> Result<AppDataRefMut<'_, Vec<Declaration>>> {
    lua.app_data_mut().ok_or_else(|| Error::failed("no file is loading"))
}

/// Returns `None` for a standard module, which the sandbox provides itself.
fn load_module(lua: &Lua, frame: &Frame, name: String) -> Result<Option<Function>> {
    match frame.script.module(&name) {
        Ok(chunk) => chunk_cache::load(lua, chunk).map(Some),
        Err(_) if globals::is_standard_module(&name) => Ok(None),
        Err(error) => Err(error),
    }
}

fn read_file(_: &Lua, frame: &Frame, name: String) -> Result<String> {
    frame.read_file(&name)
}

fn print(_: &Lua, frame: &Frame, (text, at_top_level): (LuaString, bool)) -> Result<()> {
    frame.print(&text.to_string_lossy(), at_top_level);
    Ok(())
}

fn raise_unknown_member(_: &Lua, _: &Frame, (owner, name, members): (String, mlua::Value, Table)) -> Result<()> {
    let name = name.to_string()?;
    let known = members.pairs::<String, mlua::Value>().flatten().map(|(member, _)| member);
    Err(frame::unknown_member_error(&owner, &name, known))
}

fn check_global(_: &Lua, frame: &Frame, (name, is_in_module): (String, bool)) -> Result<()> {
    globals::check_defined(&frame.script, &name, is_in_module, provided_globals)
}

fn is_assigned(_: &Lua, frame: &Frame, name: String) -> Result<bool> {
    Ok(globals::is_assigned(&frame.script, &name))
}

/// Reads a property such as `ctx.caller`.
fn ctx_field(lua: &Lua, frame: &Frame, name: String) -> Result<mlua::Value> {
    read_field(lua, frame, &format!("ctx.{name}"), &name)
}

/// Reads a key of a table such as `ctx.env`.
fn lookup(lua: &Lua, frame: &Frame, (path, name): (String, String)) -> Result<mlua::Value> {
    read_field(lua, frame, &path, &name)
}

fn read_field(lua: &Lua, frame: &Frame, path: &str, name: &str) -> Result<mlua::Value> {
    let value = match TABLE.find(path).map(|entry| &entry.body) {
        Some(HostFunctionBody::Property(read)) => read(frame.ctx()?),
        Some(HostFunctionBody::Lookup(read)) => read(frame.ctx()?, name)?,
        _ => return Err(frame::unknown_member_error("ctx", name, TABLE.members("ctx").chain(["tools"]))),
    };
    convert::to_lua(lua, &value)
}
