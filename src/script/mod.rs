//! Lua and Rhai. A script is run once to learn what it declares. Each call then starts from the state that its top level leaves.

mod frame;
mod lua;
mod path;
mod rhai;
mod snippet;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use regex::Regex;

use crate::domain::{Call, Condition, DECLARATIONS, FlowBody, Handler, HandlerEffect, Job, Output};
use crate::error::{Error, Location, Result};
use crate::host::{Ctx, Services};
use crate::process::workers;
use crate::value::Value;
use frame::{Frame, Stage};
pub use lua::testing::{Desk, Fake};
pub use snippet::RunLua;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Lua,
    Rhai,
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        match path.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "lua" => Some(Self::Lua),
            "rhai" => Some(Self::Rhai),
            _ => None,
        }
    }

    /// `a.b` and `a/b` are both `lib/a/b`.
    fn module_path(self, name: &str) -> String {
        format!("lib/{}.{}", name.replace('.', "/"), if self == Self::Lua { "lua" } else { "rhai" })
    }
}

fn next_id() -> u64 {
    static IDS: AtomicU64 = AtomicU64::new(0);
    IDS.fetch_add(1, Ordering::Relaxed)
}

/// The module that `path` stands for: `lib/a.lua`, or else a package's `lib/a/init.lua`.
pub fn find_module<'a, T>(modules: &'a BTreeMap<String, T>, path: &str) -> Option<(&'a String, &'a T)> {
    modules.get_key_value(path).or_else(|| modules.get_key_value(&format!("{}/init.lua", path.strip_suffix(".lua")?)))
}

/// One compiled file.
pub struct Chunk {
    pub path: String,
    pub text: Arc<str>,
    /// The paths of the modules that it asks for by a literal name, each with its line.
    pub imports: Vec<(String, usize)>,
    /// It also works out a module's name as it runs, so it may need any.
    pub imports_any: bool,
    id: u64,
    code: Code,
}

enum Code {
    Lua(lua::Code),
    Rhai(rhai::Code),
}

impl Chunk {
    pub fn compile(path: &str, text: Arc<str>) -> Result<Arc<Self>> {
        let language = Language::of(path).ok_or_else(|| Error::invalid(format!("{path} is neither Lua nor Rhai")))?;
        Self::compile_as(language, path, text)
    }

    pub fn compile_as(language: Language, path: &str, text: Arc<str>) -> Result<Arc<Self>> {
        let code = match language {
            Language::Lua => Code::Lua(lua::compile(path, &text)?),
            Language::Rhai => Code::Rhai(rhai::compile(path, &text)?),
        };
        let (imports, imports_any) = imports(language, &text);
        Ok(Arc::new(Self { path: path.to_owned(), text, imports, imports_any, id: next_id(), code }))
    }

    pub fn language(&self) -> Language {
        match self.code {
            Code::Lua(_) => Language::Lua,
            Code::Rhai(_) => Language::Rhai,
        }
    }

    fn is_module(&self) -> bool {
        self.path.starts_with("lib/")
    }

    fn location(&self, line: impl Into<Option<usize>>) -> Location {
        Location::new(&self.path, line)
    }
}

/// Reads the text, not the syntax: a module that is found in a string is only kept for nothing.
fn imports(language: Language, text: &str) -> (Vec<(String, usize)>, bool) {
    static LITERAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^\s*\(?\s*["']([^"'\s]+)["']\s*(\.\.|\+)?"#).expect("valid"));
    let (keyword, comment) = if language == Language::Lua { ("require", "--") } else { ("import", "//") };
    let (mut named, mut any) = (Vec::new(), false);
    for (start, _) in text.match_indices(keyword) {
        let (before, after) = (&text[..start], &text[start + keyword.len()..]);
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let in_comment = before.rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with(comment));
        match LITERAL.captures(after) {
            _ if before.ends_with(in_word) || after.starts_with(in_word) || in_comment => {}
            Some(found) if found.get(2).is_none() => {
                named.push((language.module_path(&found[1]), before.matches('\n').count() + 1))
            }
            _ => any = true,
        }
    }
    (named, any)
}

/// Gives the text of a file that a script reads with `file`.
pub type Reader = Arc<dyn Fn(&str) -> Result<String> + Send + Sync>;

/// A file, with the modules and files that it reads. Nothing on disk can change it.
pub struct Script {
    pub main: Arc<Chunk>,
    pub modules: BTreeMap<String, Arc<Chunk>>,
    files: Mutex<BTreeMap<String, String>>,
    id: u64,
    rhai: rhai::Cache,
}

/// One use of a declaring function, with markers in place of the functions among its fields.
pub struct Declaration {
    pub keyword: String,
    pub name: Value,
    pub fields: Result<Value>,
    pub location: Location,
}

impl Script {
    pub fn new(main: Arc<Chunk>, modules: BTreeMap<String, Arc<Chunk>>) -> Self {
        Self { main, modules, files: Mutex::default(), id: next_id(), rhai: Default::default() }
    }

    /// It blocks, so it is called on a worker.
    pub fn load(
        main: Arc<Chunk>,
        modules: BTreeMap<String, Arc<Chunk>>,
        read: Reader,
    ) -> Result<(Arc<Self>, Vec<Declaration>)> {
        let script = Arc::new(Self::new(main, modules));
        let declared = Frame::new(script.clone(), Stage::loading(read)).run(|frame| match script.main.code {
            Code::Lua(_) => lua::declarations(frame),
            Code::Rhai(_) => rhai::declarations(frame),
        });
        declared.map(|declared| (script.clone(), declared)).map_err(|error| error.at(script.main.location(None)))
    }

    /// The names in its functions that point at nothing, and would fail only when they are reached.
    pub fn unknown_names(&self) -> Vec<Error> {
        let mut found = Vec::new();
        for chunk in self.chunks() {
            found.extend(match &chunk.code {
                Code::Lua(_) => lua::unknown_globals(self, chunk),
                Code::Rhai(code) => rhai::unknown_names(self, chunk, &code.ast),
            });
            let is_standard = |path: &str| {
                path.strip_prefix("lib/")
                    .and_then(|name| name.strip_suffix(".lua"))
                    .is_some_and(lua::is_standard_module)
            };
            let missing = chunk
                .imports
                .iter()
                .filter(|(path, _)| find_module(&self.modules, path).is_none() && !is_standard(path));
            found.extend(missing.map(|(path, line)| no_module(path).at(chunk.location(*line))));
        }
        found
    }

    fn chunks(&self) -> impl Iterator<Item = &Arc<Chunk>> {
        [&self.main].into_iter().chain(self.modules.values())
    }

    fn module(&self, name: &str) -> Result<&Arc<Chunk>> {
        let path = self.main.language().module_path(name);
        find_module(&self.modules, &path).map(|(_, chunk)| chunk).ok_or_else(|| no_module(&path))
    }
}

fn no_module(path: &str) -> Error {
    Error::failed(format!("there is no module {path}"))
        .hint("a module is a file under the hub's lib/, in the same language")
}

/// Which function of which declaration.
#[derive(Clone, Copy)]
pub struct Target {
    pub declaration: usize,
    /// For example `["approval", "when"]`.
    pub field: &'static [&'static str],
}

/// A declared function, as the rest of the hub calls it.
#[derive(Clone)]
pub struct ScriptFunction {
    pub script: Arc<Script>,
    pub target: Target,
    pub location: Location,
    pub services: Arc<Services>,
}

impl ScriptFunction {
    fn call(&self, stage: Stage, args: &Value) -> Result<Value> {
        let result = Frame::new(self.script.clone(), stage).run(|frame| match self.script.main.code {
            Code::Lua(_) => lua::call(frame, self.target, args),
            Code::Rhai(_) => rhai::call(frame, self.target, args),
        });
        result.map_err(|error| if error.approval().is_some() { error } else { error.at(self.location.clone()) })
    }
}

#[async_trait]
impl Handler for ScriptFunction {
    fn effect(&self, _: &Call) -> HandlerEffect {
        HandlerEffect::Indirect
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let entry = self.clone();
        workers::run(move || {
            entry
                .call(Stage::Acting(Ctx { call, services: entry.services.clone(), is_from_model: false }), &args)
                .map(Output::from)
        })
        .await
    }
}

#[async_trait]
impl Condition for ScriptFunction {
    async fn evaluate(&self, call: Arc<Call>, args: Value) -> Result<bool> {
        let entry = self.clone();
        let answer = workers::run(move || entry.call(Stage::Deciding(call), &args)).await?;
        // Null counts as a mistake, since a misspelt argument or a forgotten `return` gives it too.
        answer.as_bool().ok_or_else(|| Error::failed("it must return true or false").at(self.location.clone()))
    }
}

impl FlowBody for ScriptFunction {
    fn run(&self, call: Arc<Call>, job: Arc<dyn Job>, args: &Value) -> Result<Value> {
        self.call(
            Stage::Replaying { ctx: Ctx { call, services: self.services.clone(), is_from_model: false }, job },
            args,
        )
    }
}

/// The modules in the host table, such as `json`.
fn module_names() -> BTreeSet<&'static str> {
    let owners = crate::host::TABLE.functions.iter().map(|function| function.signature.owner_and_name().0);
    owners.filter(|owner| !owner.starts_with("ctx") && !matches!(*owner, "" | "job")).collect()
}
