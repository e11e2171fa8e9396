//! A host error as a Lua value.

use mlua::{Lua, LuaString, MetaMethod, MultiValue, Table, UserData, UserDataMethods};

use crate::error::Error;

/// What `pcall` returns for a host error. It has `kind` and `message`, and otherwise behaves like its message.
/// Lua's own messages show this type's name, as in "attempt to call a Raised value".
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
                _ => bind_string_method(lua, &key, message),
            }
        });
    }
}

/// Returns the string method `name` bound to `message`, so that `err:find("...")` works as it does on a string.
fn bind_string_method(lua: &Lua, name: &str, message: mlua::Value) -> mlua::Result<mlua::Value> {
    let Some(string_metatable) = lua.type_metatable::<LuaString>() else { return Ok(mlua::Nil) };
    let string_methods: Table = string_metatable.raw_get("__index")?;
    let mlua::Value::Function(method) = string_methods.raw_get(name)? else { return Ok(mlua::Nil) };
    let bound = lua.create_function(move |_, (_receiver, mut args): (mlua::Value, MultiValue)| {
        args.push_front(message.clone());
        method.call::<MultiValue>(args)
    })?;
    lua.pack(bound)
}
