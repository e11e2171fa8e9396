//! Runs Lua and Rhai scripts. A script runs once to find out what it declares. Each later call starts from the state
//! that its top level leaves.
//!
//! - [`Chunk`] is one compiled file, in either [`Language`].
//! - [`Script`] is a main chunk with the modules and files that it reads.
//! - [`Declaration`] is one use of `tool`, `flow` or the like, and [`FunctionAddress`] addresses a function in it.
//! - [`ScriptFunction`] is such a function as the rest of the hub calls it.
//! - [`Frame`] says what the script on this thread is doing, and so what it may use.

mod conversion;
mod declaration;
mod frame;
mod handler;
mod imports;
mod language;
mod lua;
mod rhai;
mod run_lua;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::error::{Error, Location, Result};
pub use declaration::{Declaration, FunctionAddress};
pub use frame::ReadFile;
use frame::{Frame, Stage};
pub use handler::ScriptFunction;
pub use imports::find_module;
pub use language::Language;
pub use lua::testing::{Desk, FakeResponder};
pub use run_lua::RunLua;

/// One compiled file.
pub struct Chunk {
    pub path: String,
    pub text: Arc<str>,
    /// The paths of the modules that it imports by a literal name, each with its line.
    pub imports: Vec<(String, usize)>,
    /// Whether it also computes a module's name at run time, and so may need any module.
    pub imports_any: bool,
    id: u64,
    code: CompiledCode,
}

enum CompiledCode {
    Lua(lua::LuaCode),
    Rhai(rhai::RhaiCode),
}

impl Chunk {
    pub fn compile(path: &str, text: Arc<str>) -> Result<Arc<Self>> {
        let language = Language::of(path).ok_or_else(|| Error::invalid(format!("{path} is neither Lua nor Rhai")))?;
        Self::compile_as(language, path, text)
    }

    pub fn compile_as(language: Language, path: &str, text: Arc<str>) -> Result<Arc<Self>> {
        let code = match language {
            Language::Lua => CompiledCode::Lua(lua::compile(path, &text)?),
            Language::Rhai => CompiledCode::Rhai(rhai::compile(path, &text)?),
        };
        let imports = imports::scan(language, &text);
        Ok(Arc::new(Self {
            path: path.to_owned(),
            text,
            imports: imports.literal,
            imports_any: imports.has_dynamic,
            id: next_id(),
            code,
        }))
    }

    pub fn language(&self) -> Language {
        match self.code {
            CompiledCode::Lua(_) => Language::Lua,
            CompiledCode::Rhai(_) => Language::Rhai,
        }
    }

    fn lua_code(&self) -> Option<&lua::LuaCode> {
        match &self.code {
            CompiledCode::Lua(code) => Some(code),
            CompiledCode::Rhai(_) => None,
        }
    }

    fn rhai_code(&self) -> Option<&rhai::RhaiCode> {
        match &self.code {
            CompiledCode::Rhai(code) => Some(code),
            CompiledCode::Lua(_) => None,
        }
    }

    fn is_module(&self) -> bool {
        self.path.starts_with("lib/")
    }

    fn location(&self, line: impl Into<Option<usize>>) -> Location {
        Location::new(&self.path, line)
    }
}

/// A file, with the modules and files that it reads. Later changes on disk do not affect it.
pub struct Script {
    pub main: Arc<Chunk>,
    pub modules: BTreeMap<String, Arc<Chunk>>,
    /// The text of each file that it read with `file` while it loaded.
    files: Mutex<BTreeMap<String, String>>,
    id: u64,
    rhai_prototypes: rhai::PrototypeCache,
}

impl Script {
    pub fn new(main: Arc<Chunk>, modules: BTreeMap<String, Arc<Chunk>>) -> Self {
        Self { main, modules, files: Mutex::default(), id: next_id(), rhai_prototypes: Default::default() }
    }

    /// Returns its own text, and that of each module.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.main).chain(self.modules.values()).map(|chunk| &*chunk.text)
    }

    /// Runs the top level and returns what it declares. It blocks, so call it on a worker.
    pub fn load(
        main: Arc<Chunk>,
        modules: BTreeMap<String, Arc<Chunk>>,
        read: ReadFile,
    ) -> Result<(Arc<Self>, Vec<Declaration>)> {
        let script = Arc::new(Self::new(main, modules));
        let result = Frame::new(script.clone(), Stage::loading(read)).run(|frame| match script.main.language() {
            Language::Lua => lua::declarations(frame),
            Language::Rhai => rhai::declarations(frame),
        });
        let declarations = result.map_err(|error| error.at(script.main.location(None)))?;
        Ok((script, declarations))
    }

    /// Returns an error for each undefined name or module, which would otherwise fail only when it is reached.
    pub fn unknown_names(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        for chunk in self.chunks() {
            errors.extend(match &chunk.code {
                CompiledCode::Lua(_) => lua::unknown_globals(self, chunk),
                CompiledCode::Rhai(code) => rhai::unknown_names(self, chunk, &code.ast),
            });
            for (path, line) in &chunk.imports {
                if find_module(&self.modules, path).is_none() && !is_standard_lua_module(path) {
                    errors.push(imports::missing_module_error(path).at(chunk.location(*line)));
                }
            }
        }
        errors
    }

    fn chunks(&self) -> impl Iterator<Item = &Arc<Chunk>> {
        std::iter::once(&self.main).chain(self.modules.values())
    }

    fn module(&self, name: &str) -> Result<&Arc<Chunk>> {
        let path = self.main.language().module_path(name);
        let (_, chunk) = find_module(&self.modules, &path).ok_or_else(|| imports::missing_module_error(&path))?;
        Ok(chunk)
    }
}

fn next_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    NEXT_ID.fetch_add(1, Ordering::Relaxed)
}

fn is_standard_lua_module(path: &str) -> bool {
    let name = path.strip_prefix("lib/").and_then(|file| file.strip_suffix(".lua"));
    name.is_some_and(lua::is_standard_module)
}

/// Returns the names of the modules in the host table, such as `json`.
fn host_module_names() -> BTreeSet<&'static str> {
    let owners = crate::host::TABLE.functions.iter().map(|function| function.signature.owner_and_name().0);
    owners.filter(|owner| !owner.starts_with("ctx") && !matches!(*owner, "" | "job")).collect()
}
