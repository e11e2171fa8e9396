//! `run_lua`: a script that a model wrote. It reaches the tools that its caller could call, and nothing else.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::{Chunk, Language, Script, ScriptFunction, Stage, Target};
use crate::domain::{Call, Handler, HandlerEffect, Output};
use crate::error::{ErrorKind, Location, Result};
use crate::host::{Ctx, Services};
use crate::process::workers;
use crate::value::{self, Value, json};

const FILE: &str = "code.lua";
/// It is one line, so the code's lines keep their numbers. What the code prints is its result if it returns nothing.
const BEFORE: &str = "tool 'code' { run = function(_, ctx) local tools, printed = ctx.tools, {} \
    local function print(...) local parts = table.pack(...) \
    for n = 1, parts.n do parts[n] = type(parts[n]) == 'table' and json.encode(parts[n]) or tostring(parts[n]) end \
    printed[#printed + 1] = table.concat(parts, '\\t') end local result = (function() ";
const AFTER: &str =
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
            let compile = |text: String| {
                Chunk::compile_as(Language::Lua, FILE, text.into()).map_err(|error| error.with_kind(ErrorKind::Failed))
            };
            // Alone first, so that a mistake is told in its own terms, and so that it cannot close what is around it.
            let code = value::text(&args["code"]);
            compile(code.to_string())?;
            let script = Arc::new(Script::new(compile(format!("{BEFORE}{code}{AFTER}"))?, BTreeMap::new()));
            let (target, location) = (Target { declaration: 0, field: &["run"] }, Location::new(FILE, None));
            let entry = ScriptFunction { script, target, location, services: services.clone() };
            entry.call(Stage::Acting(Ctx { call, services, is_from_model: true }), &json!({})).map(Output::from)
        })
        .await
    }
}
