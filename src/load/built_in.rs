//! The built-in tools: ordinary Lua from `scripts/`, embedded in the binary.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::LoadedFile;
use super::source_path::{BUILT_IN, SourcePath};
use super::unit::SourceInput;
use crate::domain::{Audience, Definitions, Environment, Origin, Scope, Settings, Source, Tool, Uses};
use crate::error::{Error, Result};
use crate::host::Services;
use crate::schema::Schema;
use crate::script::{Chunk, RunLua};
use crate::value::json;

macro_rules! scripts {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../scripts/", $name)))),+] };
}

const SCRIPTS: &[(&str, &str)] = scripts![
    "card.lua",
    "code.lua",
    "files.lua",
    "knowledge.lua",
    "mail.lua",
    "memory.lua",
    "runs.lua",
    "shell.lua",
    "time.lua",
    "web.lua"
];

#[derive(Clone, Default)]
pub struct BuiltIn(Vec<Arc<Tool>>);

impl BuiltIn {
    /// It runs scripts, so it is called on a worker.
    pub(super) fn load(environment: &Environment, services: &Arc<Services>) -> Result<Self> {
        let mut tools = Vec::new();
        for (name, text) in SCRIPTS {
            let (path, text) = (format!("{BUILT_IN}/{name}"), Arc::<str>::from(*text));
            let main = Some(Chunk::compile(&path, text.clone())?);
            let material = SourceInput {
                main,
                site: SourcePath { path },
                folder: Default::default(),
                text,
                modules: BTreeMap::new(),
            };
            let no_files = Arc::new(|_: &str| Err(Error::failed("a built-in script has no files")));
            let unit =
                LoadedFile::build(material, no_files, environment, services).map_err(|mut errors| errors.remove(0))?;
            tools.extend(unit.definitions.tools.iter().cloned());
        }
        Ok(Self(tools.into_iter().chain([run_lua(services)]).collect()))
    }

    pub(super) fn is_loaded(&self) -> bool {
        !self.0.is_empty()
    }

    /// Those that no native tool replaces.
    pub fn beside(&self, natives: &Definitions, settings: &Settings) -> Definitions {
        let offer = |tool: &Arc<Tool>| {
            let audience = match tool.name.as_str() {
                name if natives.tools.iter().any(|native| native.name == name) => return None,
                "mail" => Audience::Agents,
                "find_tools" | "run_lua" if !settings.code_mode => Audience::AgentsByName,
                _ => return Some(tool.clone()),
            };
            Some(Arc::new(Tool { audience, ..Tool::clone(tool) }))
        };
        Definitions { tools: self.0.iter().filter_map(offer).collect(), ..Definitions::default() }
    }
}

fn run_lua(services: &Arc<Services>) -> Arc<Tool> {
    let description = "Run Lua 5.4 that calls several tools, and get only what it returns. Call a tool as `tools.NAME { argument = value }`, \
        which gives its result as a Lua value or raises. Find tools with find_tools. There are `json`, `text`, `regex`, `csv` and `time`, and no files or network.";
    let code = json!({ "type": "string", "description": "Lua that ends with `return`" });
    Arc::new(Tool {
        description: Some(description.into()),
        params: Some(Schema::new(
            json!({ "type": "object", "properties": { "code": code }, "required": ["code"], "additionalProperties": false }),
        )),
        uses: Some(Arc::new(Uses { inherit: true, ..Uses::default() })),
        handler: Some(Arc::new(RunLua(services.clone()))),
        ..Tool::new("run_lua".into(), Scope::BuiltIn, Source::built_in(BUILT_IN), Origin::BuiltIn)
    })
}
