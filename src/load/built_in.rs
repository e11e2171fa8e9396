//! The built-in tools: ordinary Lua from `scripts/`, embedded in the binary.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Unit;
use super::site::{BUILT_IN, Site};
use super::unit::Material;
use crate::domain::{Definitions, Environment};
use crate::error::{Error, Result};
use crate::host::Services;
use crate::script::Chunk;

const SCRIPTS: [(&str, &str); 1] = [("runs.lua", include_str!("../../scripts/runs.lua"))];

/// It runs scripts, so it is called on a worker.
pub fn built_in(services: &Arc<Services>) -> Result<Definitions> {
    let mut all = Definitions::default();
    for (name, text) in SCRIPTS {
        let (path, text) = (format!("{BUILT_IN}/{name}"), Arc::<str>::from(text));
        let material = Material {
            main: Some(Chunk::compile(&path, text.clone())?),
            site: Site { path },
            folder: Default::default(),
            text,
            modules: BTreeMap::new(),
        };
        let no_files = Arc::new(|_: &str| Err(Error::failed("a built-in script has no files")));
        let unit = Unit::build(material, no_files, &Environment::default(), services)
            .map_err(|mut errors| errors.remove(0))?;
        all.tools.extend(unit.definitions.tools.iter().cloned());
    }
    Ok(all)
}
