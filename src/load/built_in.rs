//! The built-in tools: ordinary Lua from `scripts/`, embedded in the binary.

use std::path::PathBuf;
use std::sync::Arc;

use super::loaded_file::LoadedFile;
use super::source_input::{Modules, SourceInput};
use super::source_path::{BUILT_IN_PREFIX, SourcePath};
use crate::domain::{Audience, DefinitionSource, Definitions, Environment, Origin, Scope, Settings, Tool, Uses};
use crate::error::{Error, Result};
use crate::host::Services;
use crate::schema::Schema;
use crate::script::{Chunk, RunLua};
use crate::value::json;

macro_rules! embed_scripts {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../scripts/", $name)))),+] };
}

/// The file name and text of each script.
const SCRIPTS: &[(&str, &str)] = embed_scripts![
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
pub struct BuiltInTools {
    tools: Vec<Arc<Tool>>,
}

impl BuiltInTools {
    /// This runs scripts, so it must be called on a worker.
    pub(super) fn load(environment: &Environment, services: &Arc<Services>) -> Result<Self> {
        let mut tools = Vec::new();
        for (name, text) in SCRIPTS {
            let file = load_script(name, text, environment, services)?;
            tools.extend(file.definitions.tools.iter().cloned());
        }
        tools.push(run_lua_tool(services));
        Ok(Self { tools })
    }

    pub(super) fn is_loaded(&self) -> bool {
        !self.tools.is_empty()
    }

    /// Returns the built-in tools that `settings` keeps and no native tool replaces, each with its audience.
    pub fn definitions_for(&self, natives: &Definitions, settings: &Settings) -> Definitions {
        let is_replaced = |tool: &Tool| natives.tools.iter().any(|native| native.name == tool.name);
        let is_kept = |tool: &Tool| settings.built_ins.as_ref().is_none_or(|names| names.contains(&tool.name));
        let tools = self.tools.iter().filter(|tool| is_kept(tool) && !is_replaced(tool));
        Definitions { tools: tools.map(|tool| with_audience(tool, settings)).collect(), ..Definitions::default() }
    }

    /// Returns an error for each name in the hub's `built_ins` that is not a built-in tool.
    pub(super) fn unknown_names(&self, settings: &Settings) -> Vec<Error> {
        let known: Vec<_> = self.tools.iter().map(|tool| &tool.name).collect();
        let unknown = settings.built_ins.iter().flatten().filter(|name| !known.contains(name));
        let error_for = |name: &String| {
            let error = Error::invalid(format!("the hub's `built_ins`: there is no built-in tool \"{name}\""));
            error.suggest(name, &known).at(settings.location.clone())
        };
        unknown.map(error_for).collect()
    }
}

fn with_audience(tool: &Arc<Tool>, settings: &Settings) -> Arc<Tool> {
    let audience = match tool.name.as_str() {
        "mail" => Audience::Agents,
        "find_tools" | "run_lua" if !settings.code_mode => Audience::AgentsByName,
        _ => return tool.clone(),
    };
    Arc::new(Tool { audience, ..Tool::clone(tool) })
}

fn load_script(name: &str, text: &str, environment: &Environment, services: &Arc<Services>) -> Result<Arc<LoadedFile>> {
    let path = format!("{BUILT_IN_PREFIX}/{name}");
    let text = Arc::<str>::from(text);
    let main = Chunk::compile(&path, text.clone())?;
    let input = SourceInput {
        source_path: SourcePath::new(path),
        folder: PathBuf::new(),
        text,
        main: Some(main),
        modules: Modules::new(),
        python_paths: Arc::default(),
    };
    let read_file = Arc::new(|_: &str| Err(Error::failed("a built-in script has no files")));
    LoadedFile::build(input, read_file, environment, services).map_err(|mut errors| errors.remove(0))
}

fn run_lua_tool(services: &Arc<Services>) -> Arc<Tool> {
    let description = "Run Lua 5.4 that calls several tools, and get only what it returns. \
        Call a tool as `tools.NAME { argument = value }`, which gives its result as a Lua value or raises. \
        Find tools with find_tools. There are `json`, `text`, `regex`, `csv` and `time`, and no files or network.";
    let params = json!({
        "type": "object",
        "properties": { "code": { "type": "string", "description": "Lua that ends with `return`" } },
        "required": ["code"],
        "additionalProperties": false,
    });
    Arc::new(Tool {
        description: Some(description.into()),
        params: Some(Schema::new(params)),
        uses: Some(Arc::new(Uses { inherit: true, ..Uses::default() })),
        handler: Some(Arc::new(RunLua(services.clone()))),
        ..Tool::new("run_lua".into(), Scope::BuiltIn, DefinitionSource::built_in(BUILT_IN_PREFIX), Origin::BuiltIn)
    })
}
