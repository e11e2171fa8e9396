//! From a folder to definitions, again and again. Only what changed is compiled again, and a mistake never
//! takes effect.

mod built_in;
mod connectors;
mod declare;
mod discover;
mod disk;
mod dotenv;
mod fields;
mod foreign;
mod hold;
mod source_path;
mod task;
mod unit;
mod uses;
mod variables;
pub mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub use declare::check_name;
pub use discover::find_hub;
pub use unit::LoadedFile;

use crate::domain::{Environment, Layout, Variables};
use crate::error::{Error, Location, Result};
use crate::host::Services;
use crate::script::{self, Chunk, Language, Script};
use crate::secrets::Key;
use discover::{File, Found};
use disk::Disk;
use unit::SourceInput;

/// How long a file must stay away before it counts as deleted. Some editors rename it away, and then write it.
pub const DELETE_GRACE_PERIOD: Duration = Duration::from_millis(300);

pub type Units = BTreeMap<String, Arc<LoadedFile>>;

/// One version of the hub's files.
#[derive(Clone, Default)]
pub struct Loaded {
    pub units: Units,
    pub environment: Environment,
    pub layout: Layout,
    pub built_in: built_in::BuiltIn,
}

pub struct Outcome {
    /// The files whose definitions came, went or changed. It is empty if the hub is as it was.
    pub changed: Vec<String>,
    /// What does not load. At a fresh start it stops the start.
    pub errors: Vec<Error>,
    /// The files whose edit waits, because it would take an override or a guard away.
    pub held: Vec<String>,
}

/// The last try at one file, good or not, and what it depended on.
struct Attempt {
    text: Arc<str>,
    main: Option<Arc<Chunk>>,
    modules: BTreeMap<String, Arc<Chunk>>,
    reads: Vec<(PathBuf, Result<Arc<str>>)>,
    result: Result<Arc<LoadedFile>, Vec<Error>>,
}

pub struct Loader {
    root: PathBuf,
    /// The hub's folder as it was given, with its links.
    pub named_as: Option<PathBuf>,
    /// Since when a load has waited for a file that vanished.
    missing_since: Option<Instant>,
    tool_dir: Option<PathBuf>,
    services: Arc<Services>,
    disk: Arc<Mutex<Disk>>,
    /// The last good version of each module.
    library: BTreeMap<String, Arc<Chunk>>,
    attempts: BTreeMap<String, Attempt>,
    /// The variables that a test has set.
    pub forced: Arc<Variables>,
    pub loaded: Loaded,
    /// The folders in which a change can matter.
    pub folders: BTreeSet<PathBuf>,
}

impl Loader {
    pub fn new(root: PathBuf, services: Arc<Services>) -> Self {
        let tool_dir = std::env::var_os("TOOL_DIR")
            .filter(|folder| !folder.is_empty())
            .and_then(|folder| std::path::absolute(folder).ok());
        let (disk, library, attempts, forced, loaded, folders) = Default::default();
        Self {
            root,
            named_as: None,
            missing_since: None,
            tool_dir,
            services,
            disk,
            library,
            attempts,
            forced,
            loaded,
            folders,
        }
    }

    /// Brings `loaded` up to date from one consistent state of the files, or leaves it be and gives nothing.
    /// While `unsettled`, a file that has vanished may be about to come back. It runs scripts, so it is called on a worker.
    pub fn load(&mut self, unsettled: bool) -> Option<Outcome> {
        self.follow_link();
        self.disk.lock().begin_round();
        let (found, library) = (discover::discover(&self.root, self.tool_dir.as_deref()), self.library.clone());
        let (loaded, outcome) = self.read(&found, unsettled);

        let mut disk = self.disk.lock();
        let waits_for_file = unsettled
            && disk.has_lost_a_file()
            && self.missing_since.get_or_insert_with(Instant::now).elapsed() < DELETE_GRACE_PERIOD;
        let is_consistent = || disk.is_unchanged() && discover::discover(&self.root, self.tool_dir.as_deref()) == found;
        let is_new = !outcome.changed.is_empty() || !outcome.errors.is_empty() || loaded.layout != self.loaded.layout;
        if waits_for_file || (is_new && !is_consistent()) {
            self.library = library;
            if loaded.environment != self.loaded.environment {
                self.attempts.clear();
            }
            return None;
        }
        (self.loaded, self.missing_since) = (loaded, None);
        self.folders = found.folders.into_iter().chain(disk.finish_round().into_iter().map(PathBuf::from)).collect();
        Some(outcome)
    }

    /// A deploy may turn the link by which the hub was named to another folder.
    fn follow_link(&mut self) {
        let now = self.named_as.as_deref().and_then(|link| find_hub(Some(link), Path::new("")).ok());
        if let Some(root) = now.filter(|root| *root != self.root) {
            self.root = root;
            self.attempts.clear();
        }
    }

    fn read(&mut self, found: &Found, unsettled: bool) -> (Loaded, Outcome) {
        let mut errors = found.errors.clone();
        let unreadable: Vec<_> = errors.iter().filter_map(|error| Some(error.location()?.file.clone())).collect();

        let environment = variables::load(
            &self.root,
            &mut self.disk.lock(),
            &self.loaded.environment,
            self.forced.clone(),
            unsettled,
            &mut errors,
        );
        let variables_changed = environment != self.loaded.environment;
        let mut old = self.loaded.units.clone();
        if variables_changed {
            for unit in old.values_mut() {
                *unit = unit.rebuilt(&environment, &self.services).unwrap_or_else(|_| unit.clone());
            }
        }
        let broken_modules = self.load_library(&found.modules, &mut errors);
        let guarded = self.layout(found);

        let (mut attempts, mut units) = (BTreeMap::new(), Units::new());
        for file in &found.files {
            let earlier = self.attempts.remove(&file.path);
            let attempt = self.attempt(file, earlier, variables_changed, &environment, &guarded);
            match attempt
                .as_ref()
                .map_err(|error| vec![error.clone()])
                .and_then(|attempt| accept(attempt, old.get(&file.path), &broken_modules))
            {
                Ok(unit) => _ = units.insert(file.path.clone(), unit),
                Err(problems) => {
                    errors.extend(problems);
                    units.extend(old.get(&file.path).map(|unit| (file.path.clone(), unit.clone())));
                }
            }
            attempts.extend(attempt.ok().map(|attempt| (file.path.clone(), attempt)));
        }
        self.attempts = attempts;
        let out_of_sight =
            old.iter().filter(|(path, _)| unreadable.iter().any(|folder| Path::new(path).starts_with(folder)));
        units.extend(out_of_sight.map(|(path, unit)| (path.clone(), unit.clone())));

        errors.extend(hold::undo_doubles(&old, &mut units));
        let held = hold::keep_guards(&old, &mut units, !errors.is_empty(), unsettled);
        if !held.is_empty() {
            errors.extend(hold::undo_doubles(&old, &mut units));
        }
        let mut changed = self.changes(&units);
        changed.extend(variables_changed.then(|| ".env".to_owned()));
        let mut built_in = self.loaded.built_in.clone();
        if variables_changed || !built_in.is_loaded() {
            built_in = built_in::BuiltIn::load(&environment, &self.services)
                .map_err(|error| errors.push(error))
                .unwrap_or(built_in);
        }
        (Loaded { units, environment, layout: self.layout(found), built_in }, Outcome { changed, errors, held })
    }

    /// A script that is no part of the hub, such as a test, with the hub's modules. It is called on a worker.
    pub fn script(&self, path: &str) -> Result<Arc<Script>> {
        let text = self.disk.lock().read(&self.root.join(path)).map_err(|error| error.at(Location::new(path, None)))?;
        let main = Chunk::compile(path, text)?;
        let modules = self.modules_for(&main);
        Ok(Arc::new(Script::new(main, modules)))
    }

    /// Whether the last load read this file.
    pub fn has_read(&self) -> impl Fn(&Path) -> bool + Send + use<> {
        let disk = self.disk.clone();
        move |path| disk.lock().knows(path)
    }

    /// Looks at every script that compiles, whether or not it loads.
    pub fn unknown_names(&self) -> Vec<Error> {
        let scripts = self
            .attempts
            .values()
            .filter_map(|attempt| Some(Script::new(attempt.main.clone()?, attempt.modules.clone())));
        scripts.flat_map(|script| script.unknown_names()).collect()
    }

    fn changes(&self, units: &Units) -> Vec<String> {
        let old = &self.loaded.units;
        let differs =
            |path: &&String| old.get(*path).map(|unit| &unit.version) != units.get(*path).map(|unit| &unit.version);
        units.keys().chain(old.keys().filter(|path| !units.contains_key(*path))).filter(differs).cloned().collect()
    }

    /// Gives the paths of the modules that do not load and have no good version.
    fn load_library(&mut self, modules: &[File], errors: &mut Vec<Error>) -> BTreeSet<String> {
        let (mut old, mut broken) = (std::mem::take(&mut self.library), BTreeSet::new());
        for File { path, on_disk, .. } in modules {
            let last_good = old.remove(path);
            let text = self.disk.lock().read(on_disk);
            let compiled = text.and_then(|text| match &last_good {
                Some(chunk) if chunk.text == text => Ok(chunk.clone()),
                Some(chunk) if disk::was_emptied(&chunk.text, &text) => Err(disk::emptied()),
                _ => Chunk::compile(path, text),
            });
            match compiled.map_err(|error| errors.push(error.at(Location::new(path, None)))).ok().or(last_good) {
                Some(chunk) => _ = self.library.insert(path.clone(), chunk),
                None => _ = broken.insert(path.clone()),
            }
        }
        broken
    }

    /// The modules that `main` can reach.
    fn modules_for(&self, main: &Chunk) -> BTreeMap<String, Arc<Chunk>> {
        let (mut modules, mut to_visit) = (BTreeMap::new(), vec![main]);
        while let Some(chunk) = to_visit.pop() {
            if chunk.imports_any {
                return self
                    .library
                    .iter()
                    .filter(|(_, module)| module.language() == main.language())
                    .map(|(path, module)| (path.clone(), module.clone()))
                    .collect();
            }
            for (path, module) in chunk.imports.iter().filter_map(|(path, _)| script::find_module(&self.library, path))
            {
                if modules.insert(path.clone(), module.clone()).is_none() {
                    to_visit.push(module);
                }
            }
        }
        modules
    }

    fn attempt(
        &self,
        file: &File,
        earlier: Option<Attempt>,
        variables_changed: bool,
        environment: &Environment,
        layout: &Layout,
    ) -> Result<Attempt> {
        let text = self.disk.lock().read(&file.on_disk).map_err(|error| error.at(Location::new(&file.path, None)))?;
        let earlier = earlier.filter(|earlier| earlier.text == text);
        let main = match &earlier {
            Some(Attempt { main: Some(main), .. }) => Some(main.clone()),
            _ => compile(&file.path, &text)?,
        };
        let modules = main.as_ref().map(|main| self.modules_for(main)).unwrap_or_default();
        let is_current = |earlier: &Attempt| {
            !variables_changed
                && earlier.modules.values().map(Arc::as_ptr).eq(modules.values().map(Arc::as_ptr))
                && earlier.reads.iter().all(|(path, then)| self.disk.lock().read(path) == *then)
        };
        if let Some(earlier) = earlier.filter(is_current) {
            return Ok(earlier);
        }
        let (site, reads) = (source_path::SourcePath::of(file), Arc::new(Mutex::new(Vec::new())));
        let reader = disk::reader(self.disk.clone(), layout.clone(), file, self.tool_dir.as_deref(), reads.clone());
        let material = SourceInput {
            site,
            folder: file.on_disk.parent().unwrap_or(&self.root).to_owned(),
            text: text.clone(),
            main: main.clone(),
            modules: modules.clone(),
        };
        let result = LoadedFile::build(material, reader, environment, &self.services);
        let reads = std::mem::take(&mut *reads.lock());
        Ok(Attempt { text, main, modules, reads, result })
    }

    fn layout(&self, found: &Found) -> Layout {
        let mut layout = Layout { root: self.root.clone(), ..Layout::default() };
        let real = |path: &Path| layout.resolve(path).ok();
        let read = self.attempts.values().flat_map(|attempt| &attempt.reads).map(|(path, _)| path);
        let loaded = found.links.iter().chain(&self.tool_dir).chain(read).filter_map(|path| real(path));
        let linked_in = layout.protected_paths().filter_map(|path| real(&path).filter(|real| *real != path));
        let loaded_elsewhere = loaded.chain(linked_in).collect();
        let restricted = found.links.iter().filter(|link| layout.is_secret(link)).cloned();
        let secret =
            layout.secret_paths().chain([self.root.join("restricted/.env")]).chain(restricted).chain(Key::file());
        let secret_elsewhere = secret.filter_map(|path| real(&path)).filter(|real| !layout.is_secret(real)).collect();
        (layout.loaded_elsewhere, layout.secret_elsewhere) = (loaded_elsewhere, secret_elsewhere);
        layout
    }
}

/// A script's code, or that which a Markdown task stands for. Other files have none.
fn compile(path: &str, text: &Arc<str>) -> Result<Option<Arc<Chunk>>> {
    match Language::of(path) {
        Some(_) => Chunk::compile(path, text.clone()).map(Some),
        None if task::is_task(path) => {
            Chunk::compile_as(Language::Lua, path, task::as_flow(path, text)?.into()).map(Some)
        }
        None => Ok(None),
    }
}

/// A file can load and still be no good: editors empty a file for a moment as they save it.
fn accept(
    attempt: &Attempt,
    last_good: Option<&Arc<LoadedFile>>,
    broken_modules: &BTreeSet<String>,
) -> Result<Arc<LoadedFile>, Vec<Error>> {
    for chunk in attempt.main.iter().chain(attempt.modules.values()) {
        if let Some((module, line)) = chunk.imports.iter().find(|(path, _)| broken_modules.contains(path)) {
            return Err(vec![
                Error::invalid(format!("it needs {module}, which does not load")).at(Location::new(&chunk.path, *line)),
            ]);
        }
    }
    let unit = attempt.result.clone()?;
    match last_good.and_then(|last_good| unit.emptied_since(last_good)) {
        Some(error) => Err(vec![error]),
        None => Ok(unit),
    }
}
