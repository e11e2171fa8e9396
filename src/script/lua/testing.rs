//! Runs a file of a hub's own tests. `stdlib/testing.lua` has `test`, `expect` and the fakes.

use std::sync::Arc;

use mlua::{Function, Lua, Table};
use similar::TextDiff;

use super::bindings::function;
use super::convert::{Converter, to_lua};
use super::errors;
use super::vm::{self, Vm};
use crate::error::Result;
use crate::script::Script;
use crate::script::conversion::Purpose;
use crate::script::frame::{Frame, Stage};
use crate::value::{self, Value};

/// Puts an effect of some kind to the test's fakes. It gives nothing if none matches.
pub type Fake<'a> = &'a dyn Fn(&str, &Value) -> Result<Option<Value>>;

/// The hub under test.
pub trait Desk: Send + Sync {
    /// Blocks until the action is over, and calls `fake` on this thread for each of its effects.
    fn act(&self, action: &str, args: Value, fake: Fake) -> Result<Value>;
}

/// These block, so they are called on a worker.
impl Script {
    pub fn test_names(self: &Arc<Self>) -> Result<Vec<String>> {
        value::decode(self.testing("names", 0, None)?)
    }

    pub fn run_test(self: &Arc<Self>, index: usize, desk: Arc<dyn Desk>) -> Result<()> {
        self.testing("run", index + 1, Some(desk)).map(drop)
    }

    fn testing(self: &Arc<Self>, entry: &str, number: usize, desk: Option<Arc<dyn Desk>>) -> Result<Value> {
        let ran = Frame::new(self.clone(), Stage::testing()).run(|frame| {
            let vm = Vm::new()?;
            let (lua, host) = (&vm.lua, vm.lua.create_table()?);
            host.set("sandbox", &vm.sandbox.exports)?;
            host.set("diff", function(lua, diff)?)?;
            host.set("act", desk.map(|desk| act(lua, desk)).transpose()?)?;
            let entries: Table = vm::embedded(lua, &vm::TESTING)?.call(host)?;
            vm.begin(frame)?;
            let result = vm.protected(&entries.get(entry)?, (vm::function_of(lua, &self.main)?, number))?;
            json(lua, frame, &result, "result")
        });
        ran.map_err(|error| error.at(self.main.location(None)))
    }
}

fn json(lua: &Lua, frame: &Frame, value: &mlua::Value, name: &str) -> Result<Value> {
    Converter::new(lua, frame, Purpose::Argument).json(value, name)
}

/// `answer` gives a table with the fake's `reply`, or nil.
fn act(lua: &Lua, desk: Arc<dyn Desk>) -> mlua::Result<Function> {
    function(lua, move |lua, frame, (action, args, answer): (String, mlua::Value, Function)| {
        let protected = Vm::of(lua)?.sandbox.protected.clone();
        let fake = |kind: &str, request: &Value| {
            let answered = errors::outcome(lua, protected.call((&answer, kind, to_lua(lua, request)?)))?;
            answered.as_table().map(|answered| json(lua, frame, &answered.get("reply")?, "reply")).transpose()
        };
        to_lua(lua, &desk.act(&action, json(lua, frame, &args, "arguments")?, &fake)?)
    })
}

fn diff(lua: &Lua, frame: &Frame, (expected, actual): (mlua::Value, mlua::Value)) -> Result<String> {
    let lines = |value: &mlua::Value| match json(lua, frame, value, "value") {
        Ok(Value::String(text)) if text.contains('\n') => format!("{text}\n"),
        Ok(Value::Null) => "nil\n".into(),
        Ok(json) => format!("{json:#}\n"),
        Err(_) => format!("a {}\n", value.type_name()),
    };
    let (expected, actual) = (lines(&expected), lines(&actual));
    let diff = TextDiff::from_lines(&expected, &actual).unified_diff().to_string();
    let changes = diff.lines().skip(1).map(|line| if line.starts_with("@@") { "…" } else { line });
    Ok(changes.collect::<Vec<_>>().join("\n"))
}
