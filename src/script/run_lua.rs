//! The `run_lua` tool, which runs code that a model wrote. The code can call the tools that its caller could call, and
//! can reach nothing else.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::frame::Stage;
use super::{Chunk, FunctionAddress, Language, Script, ScriptFunction};
use crate::domain::{Call, Handler, HandlerEffect, Output};
use crate::error::{ErrorKind, Location, Result};
use crate::host::{Ctx, Services};
use crate::process::workers;
use crate::value::{self, Value, json};

const FILE_NAME: &str = "code.lua";
/// Wraps the code in a tool, whose result is what the code printed if it returns nothing. The prefix is a single
/// line, so that the code's line numbers do not change.
const WRAPPER_PREFIX: &str = "tool 'code' { run = function(_, ctx) local tools, printed = ctx.tools, {} \
    local function print(...) local parts = table.pack(...) \
    for n = 1, parts.n do parts[n] = type(parts[n]) == 'table' and json.encode(parts[n]) or tostring(parts[n]) end \
    printed[#printed + 1] = table.concat(parts, '\\t') end local result = (function() ";
const WRAPPER_SUFFIX: &str =
    "\nend)() if result == nil and #printed > 0 then return table.concat(printed, '\\n') end return result end }";

pub struct RunLua(pub Arc<Services>);

#[async_trait]
impl Handler for RunLua {
    fn effect(&self, _: &Call) -> HandlerEffect {
        HandlerEffect::Indirect
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let services = self.0.clone();
        workers::run(move || {
            let function = ScriptFunction {
                script: Arc::new(wrap_in_tool(&value::text(&args["code"]))?),
                target: FunctionAddress { declaration: 0, field: &["run"] },
                location: Location::new(FILE_NAME, None),
                services: services.clone(),
            };
            let ctx = Ctx { call, services, is_from_model: true };
            function.call(Stage::Executing(ctx), &json!({})).map(Output::from)
        })
        .await
    }
}

fn wrap_in_tool(code: &str) -> Result<Script> {
    // The code is compiled alone first, so that a syntax error does not mention the wrapper, and so that the code
    // cannot close the wrapper's blocks.
    compile(code.to_owned())?;
    let main = compile(format!("{WRAPPER_PREFIX}{code}{WRAPPER_SUFFIX}"))?;
    Ok(Script::new(main, BTreeMap::new()))
}

fn compile(text: String) -> Result<Arc<Chunk>> {
    Chunk::compile_as(Language::Lua, FILE_NAME, text.into()).map_err(|error| error.with_kind(ErrorKind::Failed))
}
