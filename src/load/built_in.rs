//! The built-in tools: ordinary Lua from `scripts/`, embedded in the binary.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Unit;
use super::site::{BUILT_IN, Site};
use super::unit::Material;
use crate::domain::{Audience, Definitions, Environment, Tool};
use crate::error::{Error, Result};
use crate::host::Services;
use crate::script::Chunk;

macro_rules! scripts {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../scripts/", $name)))),+] };
}

const SCRIPTS: &[(&str, &str)] = scripts![
    "card.lua",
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
            let material =
                Material { main, site: Site { path }, folder: Default::default(), text, modules: BTreeMap::new() };
            let no_files = Arc::new(|_: &str| Err(Error::failed("a built-in script has no files")));
            let unit = Unit::build(material, no_files, environment, services).map_err(|mut errors| errors.remove(0))?;
            tools.extend(unit.definitions.tools.iter().cloned());
        }
        Ok(Self(tools))
    }

    pub(super) fn is_loaded(&self) -> bool {
        !self.0.is_empty()
    }

    /// Those that no native tool replaces.
    pub fn beside(&self, natives: &Definitions) -> Definitions {
        let offer = |tool: &Arc<Tool>| {
            let audience = match tool.name.as_str() {
                name if natives.tools.iter().any(|native| native.name == name) => return None,
                "mail" => Audience::Agents,
                _ => return Some(tool.clone()),
            };
            Some(Arc::new(Tool { audience, ..Tool::clone(tool) }))
        };
        Definitions { tools: self.0.iter().filter_map(offer).collect(), ..Definitions::default() }
    }
}
