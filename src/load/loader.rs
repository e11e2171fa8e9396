//! Runs a load of the whole hub, and reuses what has not changed since the last one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::attempt::LoadAttempt;
use super::built_in::BuiltInTools;
use super::declare::FileDiagnostics;
use super::discover::{DiscoveredFile, Discovery, discover, find_hub};
use super::duplicates::revert_duplicates;
use super::environment::load_environment;
use super::file_cache::FileCache;
use super::file_reader::FileReader;
use super::file_set::{self, FileSet};
use super::guard_removal::defer_guard_removals;
use super::layout::resolve_layout;
use super::library::ModuleLibrary;
use super::loaded_file::LoadedFile;
use super::source_input::{SourceInput, compile_main};
use super::source_path::SourcePath;
use super::unused::find_unused;
use super::{optional_files, python};
use crate::domain::{Environment, Layout, Service, Settings, Variables};
use crate::error::{Error, Location, Result};
use crate::host::Services;
use crate::python::PythonSetup;
use crate::script::{Chunk, Script};

/// How long a file must be missing before it counts as deleted. Some editors rename a file away and then write it.
pub const DELETE_GRACE_PERIOD: Duration = Duration::from_millis(300);

/// One version of the hub's files.
#[derive(Clone, Default)]
pub struct LoadedHub {
    pub files: FileSet,
    pub environment: Environment,
    pub layout: Layout,
    pub built_in: BuiltInTools,
    /// What is wrong with the hub apart from the files in `files`, and does not stop it from starting.
    pub diagnostics: Arc<FileDiagnostics>,
}

impl LoadedHub {
    /// A hub with no `hub.lua` or `hub.rhai` is named after its folder.
    pub fn settings(&self) -> Settings {
        let settings = file_set::settings(&self.files);
        match self.layout.root.file_name() {
            Some(name) if !file_set::has_hub_file(&self.files) => {
                Settings { name: name.to_string_lossy().into_owned(), ..settings }
            }
            _ => settings,
        }
    }
}

/// The report of one load.
pub struct LoadOutcome {
    /// The files whose definitions were added, removed or changed. It is empty if the hub is unchanged.
    pub changed: Vec<String>,
    /// Why files failed to load. In the first load, any error stops the hub from starting.
    pub errors: Vec<Error>,
    /// The files whose edit is deferred, because it would remove an override or a guard.
    pub deferred: Vec<String>,
}

/// What all the files of one load share.
struct LoadContext<'a> {
    environment: &'a Environment,
    variables_changed: bool,
    layout: &'a Layout,
    /// The paths of the modules that fail to load and have no good version.
    broken_modules: &'a BTreeSet<String>,
}

/// What one load has produced so far.
struct LoadProgress {
    files: FileSet,
    /// The attempts of the last load, for the files that this one has not reached.
    previous_attempts: BTreeMap<String, LoadAttempt>,
    errors: Vec<Error>,
    diagnostics: FileDiagnostics,
}

pub struct Loader {
    root: PathBuf,
    /// The hub's folder as the user named it, with its symlinks unresolved.
    pub unresolved_root: Option<PathBuf>,
    /// When loading began to wait for a missing file.
    missing_since: Option<Instant>,
    tool_dir: Option<PathBuf>,
    services: Arc<Services>,
    cache: Arc<Mutex<FileCache>>,
    library: ModuleLibrary,
    attempts: BTreeMap<String, LoadAttempt>,
    python_paths: Arc<[String]>,
    /// The variables that a test has set.
    pub test_variables: Arc<Variables>,
    pub loaded: LoadedHub,
    /// The folders to watch for changes.
    pub watched_folders: BTreeSet<PathBuf>,
}

impl Loader {
    pub fn new(root: PathBuf, services: Arc<Services>) -> Self {
        let tool_dir = std::env::var_os("TOOL_DIR")
            .filter(|folder| !folder.is_empty())
            .and_then(|folder| std::path::absolute(folder).ok());
        Self {
            root,
            unresolved_root: None,
            missing_since: None,
            tool_dir,
            services,
            cache: Arc::default(),
            library: ModuleLibrary::default(),
            attempts: BTreeMap::new(),
            python_paths: Arc::default(),
            test_variables: Arc::default(),
            loaded: LoadedHub::default(),
            watched_folders: BTreeSet::new(),
        }
    }

    /// Updates `loaded` from one consistent state of the files. If they are in the middle of a change, it leaves
    /// `loaded` as it is and returns `None`.
    ///
    /// `is_unsettled` means that files changed a moment ago, so a missing one may be about to come back. This runs
    /// scripts, so it must be called on a worker.
    pub fn load(&mut self, is_unsettled: bool) -> Option<LoadOutcome> {
        self.follow_root_symlink();
        self.cache.lock().begin_load();
        let discovery = self.discover();
        let previous_library = self.library.clone();
        let (loaded, outcome) = self.load_discovered(&discovery, is_unsettled);

        let mut cache = self.cache.lock();
        let is_waiting_for_file = is_unsettled
            && cache.has_missing_file()
            && self.missing_since.get_or_insert_with(Instant::now).elapsed() < DELETE_GRACE_PERIOD;
        let has_effect = !outcome.changed.is_empty()
            || !outcome.errors.is_empty()
            || loaded.layout != self.loaded.layout
            || loaded.diagnostics != self.loaded.diagnostics;
        let is_consistent = || cache.is_unchanged() && self.discover() == discovery;
        if is_waiting_for_file || (has_effect && !is_consistent()) {
            self.library = previous_library;
            if loaded.environment != self.loaded.environment {
                self.attempts.clear();
            }
            return None;
        }
        self.loaded = loaded;
        self.missing_since = None;
        self.watched_folders = discovery.folders;
        self.watched_folders.extend(cache.finish_load().into_iter().map(PathBuf::from));
        Some(outcome)
    }

    /// Compiles a script that is not part of the hub, such as a test, with the hub's modules. It must be called on a
    /// worker.
    pub fn compile_script(&self, path: &str) -> Result<Arc<Script>> {
        let text = self.read_source(path, &self.root.join(path))?;
        let main = Chunk::compile(path, text)?;
        let modules = self.library.reachable_from(&main);
        Ok(Arc::new(Script::new(main, modules)))
    }

    /// Returns a function that tells whether the latest load read a file.
    pub fn input_filter(&self) -> impl Fn(&Path) -> bool + Send + use<> {
        let cache = self.cache.clone();
        move |path| cache.lock().contains(path)
    }

    /// Finds the undefined names in every script that compiles, whether or not it loads.
    pub fn unknown_names(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        for attempt in self.attempts.values() {
            if let Some(main) = &attempt.main {
                errors.extend(Script::new(main.clone(), attempt.modules.clone()).unknown_names());
            }
        }
        errors
    }

    /// Returns a warning for each file that looks meant for the hub and is not used.
    pub fn unused_files(&self) -> Vec<Error> {
        find_unused(&self.root, &self.discover(), &self.attempts)
    }

    /// A deploy may point the symlink by which the hub was named at another folder.
    fn follow_root_symlink(&mut self) {
        if let Some(symlink) = &self.unresolved_root
            && let Ok(root) = find_hub(Some(symlink), Path::new(""))
            && root != self.root
        {
            self.root = root;
            self.attempts.clear();
        }
    }

    fn discover(&self) -> Discovery {
        discover(&self.root, self.tool_dir.as_deref(), file_set::has_hub_file(&self.loaded.files))
    }

    fn read_source(&self, path: &str, disk_path: &Path) -> Result<Arc<str>> {
        self.cache.lock().read(disk_path).map_err(|error| error.at(Location::new(path, None)))
    }

    fn layout(&self, discovery: &Discovery) -> Layout {
        let files_read = self.attempts.values().flat_map(|attempt| &attempt.reads).map(|read| &read.path);
        let loaded_files = self.attempts.values().filter_map(|attempt| attempt.result.as_ref().ok());
        let connectors = loaded_files.clone().flat_map(|file| &file.definitions.connectors);
        let mut read_later: Vec<_> =
            connectors.filter_map(|connector| Some(self.root.join(connector.api.as_ref()?.spec_file()?))).collect();
        let mut settings = loaded_files.filter_map(|file| file.definitions.settings.as_ref());
        if settings.any(|settings| settings.messaging.contains_key(&Service::WhatsApp)) {
            read_later.push(self.root.join(Service::ROSTER_FILE));
        }
        resolve_layout(&self.root, &discovery.symlinks, self.tool_dir.iter().chain(files_read).chain(&read_later))
    }

    /// Builds the next version of the hub, without making it the current one.
    fn load_discovered(&mut self, discovery: &Discovery, is_unsettled: bool) -> (LoadedHub, LoadOutcome) {
        let mut errors = discovery.errors.clone();
        let environment = load_environment(
            &self.root,
            &mut self.cache.lock(),
            &self.loaded.environment,
            self.test_variables.clone(),
            is_unsettled,
            &mut errors,
        );
        let variables_changed = environment != self.loaded.environment;
        let mut last_good = self.loaded.files.clone();
        if variables_changed {
            self.rebuild_all(&mut last_good, &environment);
        }
        let broken_modules = self.library.reload(&discovery.modules, &self.cache, &mut errors);

        let context = LoadContext {
            environment: &environment,
            variables_changed,
            layout: &self.layout(discovery),
            broken_modules: &broken_modules,
        };
        let mut progress = LoadProgress {
            files: FileSet::new(),
            previous_attempts: std::mem::take(&mut self.attempts),
            errors,
            diagnostics: FileDiagnostics::default(),
        };
        self.load_files(discovery, &last_good, &context, &mut progress);
        let LoadProgress { mut files, mut errors, mut diagnostics, .. } = progress;
        for (path, file) in &last_good {
            if discovery.is_unreadable(path) {
                files.insert(path.clone(), file.clone());
            }
        }

        errors.extend(revert_duplicates(&last_good, &mut files));
        let deferred = defer_guard_removals(&last_good, &mut files, !errors.is_empty(), is_unsettled);
        if !deferred.is_empty() {
            errors.extend(revert_duplicates(&last_good, &mut files));
        }

        let mut changed = file_set::changed_paths(&self.loaded.files, &files);
        if variables_changed {
            changed.push(".env".to_owned());
        }
        let built_in = self.load_built_in_tools(&context, &mut errors);
        diagnostics.check_errors.extend(built_in.unknown_names(&file_set::settings(&files)));
        let layout = self.layout(discovery);
        let loaded = LoadedHub { files, environment, layout, built_in, diagnostics: Arc::new(diagnostics) };
        (loaded, LoadOutcome { changed, errors, deferred })
    }

    /// Applies new variables to `files`. A file that fails to load with them stays as it is.
    fn rebuild_all(&self, files: &mut FileSet, environment: &Environment) {
        for (path, file) in files {
            // A Python tool gets its variables from its fork server.
            if !python::files::is_tool_path(path)
                && let Ok(rebuilt) = file.rebuild(environment, &self.services)
            {
                *file = rebuilt;
            }
        }
    }

    fn load_built_in_tools(&self, context: &LoadContext, errors: &mut Vec<Error>) -> BuiltInTools {
        if context.variables_changed || !self.loaded.built_in.is_loaded() {
            match BuiltInTools::load(context.environment, &self.services) {
                Ok(tools) => return tools,
                Err(error) => errors.push(error),
            }
        }
        self.loaded.built_in.clone()
    }

    fn load_files(
        &mut self,
        discovery: &Discovery,
        last_good: &FileSet,
        context: &LoadContext,
        progress: &mut LoadProgress,
    ) {
        let (optional, required): (Vec<_>, Vec<_>) =
            discovery.files.iter().partition(|file| optional_files::is_optional(&file.path));
        for file in required {
            self.load_file(file, last_good.get(&file.path), context, progress);
        }
        if self.configure_python(discovery, &file_set::settings(&progress.files), context.environment) {
            progress.previous_attempts.retain(|path, _| !python::files::is_tool_path(path));
        }
        for file in optional {
            let last_good = last_good.get(&file.path);
            if self.is_read_by_script(file) || (last_good.is_none() && !self.has_definitions(file)) {
                continue;
            }
            match optional_files::duplicate_agent_warning(&file.path, &progress.files) {
                Some(warning) => progress.diagnostics.warnings.push(warning),
                None => self.load_file(file, last_good, context, progress),
            }
        }
    }

    /// Returns whether the Python files must be imported again, even if their text is the same.
    fn configure_python(&mut self, discovery: &Discovery, settings: &Settings, environment: &Environment) -> bool {
        let has_tools = |file: &DiscoveredFile| python::files::is_tool_path(&file.path) && self.has_definitions(file);
        if !self.services.python.is_configured() && !discovery.files.iter().any(has_tools) {
            return false;
        }
        let previous_paths = std::mem::replace(&mut self.python_paths, discovery.python_paths[..].into());
        let folders = python::files::source_folders(&self.root, &self.python_paths);
        let setup = PythonSetup::new(&self.layout(discovery), settings, environment, folders);
        self.services.python.configure(setup) || previous_paths != self.python_paths
    }

    fn is_read_by_script(&self, file: &DiscoveredFile) -> bool {
        let mut reads =
            self.attempts.values().filter(|attempt| attempt.main.is_some()).flat_map(|attempt| &attempt.reads);
        let is_same_file = |path: &Path| path.canonicalize().ok() == file.disk_path.canonicalize().ok();
        reads.any(|read| read.path.file_name() == file.disk_path.file_name() && is_same_file(&read.path))
    }

    fn has_definitions(&self, file: &DiscoveredFile) -> bool {
        optional_files::has_definitions(&file.path, self.cache.lock().read(&file.disk_path).ok().as_deref())
    }

    /// Loads a file, or falls back to its last good version.
    fn load_file(
        &mut self,
        file: &DiscoveredFile,
        last_good: Option<&Arc<LoadedFile>>,
        context: &LoadContext,
        progress: &mut LoadProgress,
    ) {
        let result = match self.attempt_load(file, progress.previous_attempts.remove(&file.path), context) {
            Ok(attempt) => {
                let result = attempt.validate(last_good, context.broken_modules);
                self.attempts.insert(file.path.clone(), attempt);
                result
            }
            Err(error) => Err(vec![error]),
        };
        match (result, last_good) {
            (Ok(loaded), _) => _ = progress.files.insert(file.path.clone(), loaded),
            (Err(errors), Some(last_good)) => {
                progress.errors.extend(errors);
                progress.files.insert(file.path.clone(), last_good.clone());
            }
            (Err(errors), None) if optional_files::is_optional(&file.path) => {
                progress.diagnostics.check_errors.extend(errors);
            }
            (Err(errors), None) => progress.errors.extend(errors),
        }
    }

    /// Returns `previous` if none of its inputs has changed. Fails if the file cannot be read or compiled.
    fn attempt_load(
        &self,
        file: &DiscoveredFile,
        previous: Option<LoadAttempt>,
        context: &LoadContext,
    ) -> Result<LoadAttempt> {
        let text = self.read_source(&file.path, &file.disk_path)?;
        let previous = previous.filter(|previous| previous.text == text);
        let main = match &previous {
            Some(LoadAttempt { main: Some(main), .. }) => Some(main.clone()),
            _ => compile_main(&file.path, &text)?,
        };
        let modules = main.as_ref().map(|main| self.library.reachable_from(main)).unwrap_or_default();
        if let Some(previous) = previous
            && !context.variables_changed
            && previous.has_same_dependencies(&modules, &self.cache)
        {
            return Ok(previous);
        }

        let reader =
            Arc::new(FileReader::new(self.cache.clone(), context.layout.clone(), file, self.tool_dir.as_deref()));
        let input = SourceInput {
            source_path: SourcePath::new(&file.path),
            folder: file.disk_path.parent().unwrap_or(&self.root).to_owned(),
            text: text.clone(),
            main: main.clone(),
            modules: modules.clone(),
            python_paths: self.python_paths.clone(),
        };
        let result = LoadedFile::build(input, reader.to_function(), context.environment, &self.services);
        Ok(LoadAttempt { text, main, modules, reads: reader.take_reads(), result })
    }
}
