//! Runs a file of a hub's own tests. `stdlib/testing.lua` has `test`, `expect` and the fakes.

use std::sync::Arc;

use mlua::{Function, Lua, Table};
use similar::TextDiff;

use super::convert::{LuaConverter, to_lua};
use super::host_functions::create_function;
use super::vm::Vm;
use super::{chunk_cache, errors, sandbox, stdlib};
use crate::error::Result;
use crate::script::Script;
use crate::script::conversion::Purpose;
use crate::script::frame::{Frame, Stage};
use crate::value::{self, Value};

/// Asks the test's fakes to answer an effect, given its kind and its request. It returns `None` if no fake matches.
pub type FakeResponder<'a> = &'a dyn Fn(&str, &Value) -> Result<Option<Value>>;

/// The hub under test.
pub trait Desk: Send + Sync {
    /// Blocks until the action is over, and calls `fake` on this thread for each of its effects.
    fn act(&self, action: &str, args: Value, fake: FakeResponder) -> Result<Value>;
}

/// These methods block, so call them on a worker.
impl Script {
    pub fn test_names(self: &Arc<Self>) -> Result<Vec<String>> {
        value::decode(self.call_test_library("list_tests", 0, None)?)
    }

    pub fn run_test(self: &Arc<Self>, index: usize, desk: Arc<dyn Desk>) -> Result<()> {
        self.call_test_library("run_test", index + 1, Some(desk))?;
        Ok(())
    }

    /// Calls a function that `stdlib/testing.lua` exports, in a new VM.
    fn call_test_library(
        self: &Arc<Self>,
        function_name: &str,
        test_number: usize,
        desk: Option<Arc<dyn Desk>>,
    ) -> Result<Value> {
        let result = Frame::new(self.clone(), Stage::testing()).run(|frame| {
            let vm = sandbox::new_vm()?;
            let library = load_test_library(&vm, desk)?;
            vm.limit_memory(frame)?;
            let function = library.get(function_name)?;
            let main = chunk_cache::load(&vm.lua, &self.main)?;
            let result = vm.protected_call(&function, (main, test_number))?;
            to_json(&vm.lua, frame, &result, "result")
        });
        result.map_err(|error| error.at(self.main.location(None)))
    }
}

fn load_test_library(vm: &Vm, desk: Option<Arc<dyn Desk>>) -> Result<Table> {
    let lua = &vm.lua;
    let host = lua.create_table()?;
    host.set("sandbox", &vm.sandbox.exports)?;
    host.set("diff", create_function(lua, diff)?)?;
    if let Some(desk) = desk {
        host.set("run_action", bind_run_action(lua, desk)?)?;
    }
    Ok(stdlib::TESTING.load(lua)?.call(host)?)
}

fn to_json(lua: &Lua, frame: &Frame, value: &mlua::Value, name: &str) -> Result<Value> {
    LuaConverter::new(lua, frame, Purpose::Argument).convert(value, name)
}

/// The Lua function `call_fake` returns a table with the fake's `reply`, or nil if no fake matches.
fn bind_run_action(lua: &Lua, desk: Arc<dyn Desk>) -> mlua::Result<Function> {
    create_function(lua, move |lua, frame, (action, args, call_fake): (String, mlua::Value, Function)| {
        let protected_call = Vm::of(lua)?.sandbox.protected_call.clone();
        let fake = |kind: &str, request: &Value| {
            let returned = protected_call.call((&call_fake, kind, to_lua(lua, request)?));
            let answer = errors::from_protected_call(lua, returned)?;
            let Some(answer) = answer.as_table() else { return Ok(None) };
            to_json(lua, frame, &answer.get("reply")?, "reply").map(Some)
        };
        let args = to_json(lua, frame, &args, "arguments")?;
        let result = desk.act(&action, args, &fake)?;
        to_lua(lua, &result)
    })
}

/// Returns a unified diff of two values, with an ellipsis between its hunks in place of their headers.
fn diff(lua: &Lua, frame: &Frame, (expected, actual): (mlua::Value, mlua::Value)) -> Result<String> {
    let render = |value: &mlua::Value| match to_json(lua, frame, value, "value") {
        Ok(Value::String(text)) if text.contains('\n') => format!("{text}\n"),
        Ok(Value::Null) => "nil\n".into(),
        Ok(json) => format!("{json:#}\n"),
        Err(_) => format!("a {}\n", value.type_name()),
    };
    let expected = render(&expected);
    let actual = render(&actual);
    let diff = TextDiff::from_lines(&expected, &actual).unified_diff().to_string();
    let lines = diff.lines().skip(1).map(|line| if line.starts_with("@@") { "…" } else { line });
    Ok(lines.collect::<Vec<_>>().join("\n"))
}
