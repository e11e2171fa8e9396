//! Wraps the entries of the host table as Lua functions. Those of `job` take steps, so they are in `step.rs`.

use futures::future::BoxFuture;
use mlua::{FromLuaMulti, Function, IntoLuaMulti, Lua, MultiValue, Table};

use super::convert::{self, LuaConverter};
use super::errors;
use crate::error::Result;
use crate::host::{self, HostFunctionBody, TABLE};
use crate::process::workers;
use crate::script::conversion::Purpose;
use crate::script::frame::{self, Frame};
use crate::value::Value;

/// Wraps one entry of the host table.
type Binder = fn(&Lua, &'static host::HostFunction) -> mlua::Result<Function>;

/// Creates a Lua function whose body receives the current frame, and whose errors get the script's line.
pub fn create_function<A: FromLuaMulti, R: IntoLuaMulti>(
    lua: &Lua,
    body: impl Fn(&Lua, &Frame, A) -> Result<R> + Send + 'static,
) -> mlua::Result<Function> {
    lua.create_function(move |lua, args| {
        frame::current().and_then(|frame| body(lua, &frame, args)).map_err(|error| errors::raise(lua, error))
    })
}

/// Returns a table of functions by owner and name, as in `owners["ctx.http"].get`. It leaves out the entries for
/// which `choose_binder` returns `None`.
pub fn bind_by_owner(lua: &Lua, choose_binder: impl Fn(&HostFunctionBody) -> Option<Binder>) -> Result<Table> {
    let owners = lua.create_table()?;
    for entry in &TABLE.functions {
        let Some(bind) = choose_binder(&entry.body) else { continue };
        let (owner, name) = entry.signature.owner_and_name();
        if owner.is_empty() {
            continue;
        }
        let members = match owners.get::<Option<Table>>(owner)? {
            Some(members) => members,
            None => lua.create_table()?,
        };
        members.set(name, bind(lua, entry)?)?;
        owners.set(owner, members)?;
    }
    Ok(owners)
}

/// Returns only the functions of `ctx`, by owner and name.
pub fn bind_ctx(lua: &Lua, bind: Binder) -> Result<Table> {
    bind_by_owner(lua, |body| matches!(body, HostFunctionBody::Context(_)).then_some(bind))
}

/// Wraps a pure function or a function of `ctx`. It blocks the thread while it waits.
pub fn bind_blocking(lua: &Lua, entry: &'static host::HostFunction) -> mlua::Result<Function> {
    create_function(lua, move |lua, frame, lua_args| call_blocking(lua, frame, entry, &lua_args))
}

/// Wraps a function of `ctx`. It yields its coroutine while it waits.
pub fn bind_yielding(lua: &Lua, entry: &'static host::HostFunction) -> mlua::Result<Function> {
    lua.create_async_function(move |lua, lua_args: MultiValue| async move {
        let call = async {
            let result = start_call(&lua, entry, &lua_args)?.await?;
            convert::to_lua(&lua, &result)
        };
        call.await.map_err(|error| errors::raise(&lua, error))
    })
}

/// Creates `ctx.tools.NAME`. It is a Rust function because a tail call to a Lua one would lose the script's line.
pub fn bind_tool(lua: &Lua, name: String) -> mlua::Result<Function> {
    create_function(lua, move |lua, frame, args: mlua::Value| {
        let lua_args = (name.as_str(), args).into_lua_multi(lua)?;
        call_blocking(lua, frame, TABLE.expect("ctx.invoke"), &lua_args)
    })
}

fn call_blocking(lua: &Lua, frame: &Frame, entry: &host::HostFunction, lua_args: &MultiValue) -> Result<mlua::Value> {
    let args = convert_args(&mut LuaConverter::new(lua, frame, Purpose::Argument), entry, lua_args)?;
    let result = match &entry.body {
        HostFunctionBody::Pure(body) => frame.call_pure(entry, body, args)?,
        _ => workers::wait(frame.call_host(entry, args, Vec::new())?)?,
    };
    convert::to_lua(lua, &result)
}

fn start_call(
    lua: &Lua,
    entry: &host::HostFunction,
    lua_args: &MultiValue,
) -> Result<BoxFuture<'static, Result<Value>>> {
    let frame = frame::current()?;
    let args = convert_args(&mut LuaConverter::new(lua, &frame, Purpose::Argument), entry, lua_args)?;
    frame.call_host(entry, args, Vec::new())
}

/// Converts the arguments to JSON. An error names the function and the parameter.
pub fn convert_args(
    converter: &mut LuaConverter,
    entry: &host::HostFunction,
    lua_args: &MultiValue,
) -> Result<Vec<Value>> {
    let param_names = entry.signature.params().map(|(name, _)| name.trim_end_matches('?'));
    let names = param_names.chain(std::iter::repeat("argument"));
    let args: Result<_> = lua_args.iter().zip(names).map(|(value, name)| converter.convert(value, name)).collect();
    args.map_err(|error| error.about(entry.signature.path()))
}
