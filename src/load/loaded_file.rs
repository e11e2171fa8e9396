//! One version of one file: how it is built from its inputs, and how a run pins it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::config::{self, ConfigFormat};
use super::declare::{DefinitionsBuilder, FileDiagnostics};
use super::source_input::{IncludedFiles, Modules, SourceInput, compile_main};
use super::source_path::SourcePath;
use super::{empty_file, python};
use crate::domain::{DefinitionSource, Definitions, Environment, Scope};
use crate::error::{Context, Error, Location, Result};
use crate::host::Services;
use crate::script::{Chunk, ReadFile, Script};
use crate::value;

pub struct LoadedFile {
    input: SourceInput,
    included_files: Arc<IncludedFiles>,
    /// The hash of `input` and `included_files`.
    pub version: Arc<str>,
    pub script: Option<Arc<Script>>,
    pub definitions: Definitions,
    pub diagnostics: FileDiagnostics,
}

/// An agent, a team or a flow. Each of these has a scope of its own.
pub(super) struct ScopeOwner<'a> {
    pub scope: Scope,
    pub source: &'a DefinitionSource,
    pub restricted: &'a [String],
}

/// A script as it is stored for a run. Its JSON is a stored format.
#[derive(Serialize, Deserialize)]
struct Pinned {
    path: SourcePath,
    text: Arc<str>,
    /// The hash of each module's text, by its path. The texts are stored separately.
    modules: BTreeMap<String, String>,
    files: Arc<IncludedFiles>,
}

impl LoadedFile {
    pub fn path(&self) -> &str {
        &self.input.source_path.path
    }

    /// Runs a script's top level, imports a Python file or parses a configuration file, and builds its definitions.
    pub(super) fn build(
        input: SourceInput,
        read_file: ReadFile,
        environment: &Environment,
        services: &Arc<Services>,
    ) -> Result<Arc<Self>, Vec<Error>> {
        let included_files = Arc::new(Mutex::new(IncludedFiles::new()));
        let read_file = recording_reader(read_file, included_files.clone());
        let evaluated = match input.main.clone() {
            Some(main) => {
                Some(Script::load(main, input.modules.clone(), read_file.clone()).map_err(|error| vec![error])?)
            }
            None => None,
        };

        let path = &input.source_path.path;
        let python_helpers = python::files::is_tool_path(path)
            .then(|| python::files::read_helpers(path, &input.text, &input.python_paths, &read_file));

        let version = input.version(&included_files.lock());
        let in_this_file = |error: Error| vec![error.at(Location::new(path, None))];
        let mut builder = DefinitionsBuilder::new(&input, version, environment, services);
        let mut script = None;
        if let Some((evaluated_script, declarations)) = evaluated {
            builder.add_script(&evaluated_script, declarations);
            script = Some(evaluated_script);
        } else if let Some(helpers) = python_helpers {
            python::add_tools(&mut builder, helpers).map_err(in_this_file)?;
        } else if let Some(format) = ConfigFormat::of(&input.source_path) {
            config::add_config_file(&mut builder, format, &read_file).map_err(in_this_file)?;
        }
        let (definitions, diagnostics) = builder.finish()?;

        // A configuration file reads its included files after the first hash was taken.
        let included_files = Arc::new(std::mem::take(&mut *included_files.lock()));
        let version = input.version(&included_files);
        Ok(Arc::new(Self { input, included_files, version, script, definitions, diagnostics }))
    }

    /// Builds the same version of the file with other variables.
    pub(super) fn rebuild(&self, environment: &Environment, services: &Arc<Services>) -> Result<Arc<Self>, Vec<Error>> {
        Self::build(self.input.clone(), in_memory_reader(self.included_files.clone()), environment, services)
    }

    /// Fails if this file, or one that it includes, had text in `previous` and is now empty.
    pub(super) fn check_not_emptied(&self, previous: &Self) -> Result<()> {
        let location = || Location::new(&self.input.source_path.path, None);
        if empty_file::was_emptied(&previous.input.text, &self.input.text) {
            return Err(empty_file::error().at(location()));
        }
        for (name, text) in self.included_files.iter() {
            if previous.included_files.get(name).is_some_and(|before| empty_file::was_emptied(before, text)) {
                return Err(empty_file::error().about(name).at(location()));
            }
        }
        Ok(())
    }

    pub(super) fn scope_owners(&self) -> impl Iterator<Item = ScopeOwner<'_>> {
        let agents = self.definitions.agents.iter().map(|agent| ScopeOwner {
            scope: Scope::Agent(agent.name.clone()),
            source: &agent.source,
            restricted: &agent.restricted,
        });
        let teams = self.definitions.teams.iter().map(|team| ScopeOwner {
            scope: Scope::Team(team.name.clone()),
            source: &team.source,
            restricted: &team.restricted,
        });
        let flows = self.definitions.flows.iter().map(|flow| ScopeOwner {
            scope: Scope::Flow(flow.name.clone()),
            source: &flow.source,
            restricted: &flow.restricted,
        });
        agents.chain(teams).chain(flows)
    }

    /// Returns the text of the file, and of each of its modules.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&*self.input.text).chain(self.input.modules.values().map(|module| &*module.text))
    }

    /// Whether the file or one of its modules contains `word` as a whole string literal.
    pub fn contains_string_literal(&self, word: &str) -> bool {
        self.texts().any(|text| value::has_string_literal(text, word))
    }

    /// Returns the pairs of hash and content to store, so that `unpin` can rebuild this version.
    pub fn pin(&self) -> Vec<(String, String)> {
        let mut contents = Vec::new();
        let mut module_hashes = BTreeMap::new();
        for (path, module) in &self.input.modules {
            let hash = value::digest([&*module.text]);
            module_hashes.insert(path.clone(), hash.clone());
            contents.push((hash, module.text.to_string()));
        }
        let pinned = Pinned {
            path: self.input.source_path.clone(),
            text: self.input.text.clone(),
            modules: module_hashes,
            files: self.included_files.clone(),
        };
        contents.push((self.version.to_string(), value::json!(pinned).to_string()));
        contents
    }

    /// Rebuilds a pinned version. `read_stored` returns the content for a hash. This runs the script, so it must be
    /// called on a worker.
    pub fn unpin(
        version: &str,
        read_stored: impl Fn(&str) -> Result<String>,
        environment: &Environment,
        services: &Arc<Services>,
    ) -> Result<Arc<Self>> {
        let pinned: Pinned = serde_json::from_str(&read_stored(version)?).context(|| "a stored script is damaged")?;
        let main = compile_main(&pinned.path.path, &pinned.text)?;
        let mut modules = Modules::new();
        for (path, hash) in pinned.modules {
            let module = Chunk::compile(&path, read_stored(&hash)?.into())?;
            modules.insert(path, module);
        }
        let input = SourceInput {
            source_path: pinned.path,
            folder: PathBuf::new(),
            text: pinned.text,
            main,
            modules,
            python_paths: Arc::default(),
        };
        Self::build(input, in_memory_reader(pinned.files), environment, services).map_err(|errors| {
            errors.into_iter().next().unwrap_or_else(|| Error::failed("a stored script does not load"))
        })
    }
}

/// Wraps `read_file` so that it adds each file that it reads to `included_files`.
fn recording_reader(read_file: ReadFile, included_files: Arc<Mutex<IncludedFiles>>) -> ReadFile {
    Arc::new(move |name| {
        let text = read_file(name)?;
        included_files.lock().insert(name.to_owned(), text.clone());
        Ok(text)
    })
}

fn in_memory_reader(files: Arc<IncludedFiles>) -> ReadFile {
    Arc::new(move |name| {
        files.get(name).cloned().ok_or_else(|| Error::failed(format!("{name}: the file cannot be read")))
    })
}
