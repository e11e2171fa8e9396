//! One loaded file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::declare::{self, Declaring};
use super::disk;
use super::foreign::{self, Format};
use super::source_path::SourcePath;
use crate::domain::{Definitions, Environment};
use crate::error::{Context, Error, Location, Result};
use crate::host::Services;
use crate::script::{Chunk, Reader, Script};
use crate::value;

/// What a unit is made from, less the files that it will read.
#[derive(Clone)]
pub struct SourceInput {
    pub site: SourcePath,
    /// Where it is on disk. A script has no need of that.
    pub folder: PathBuf,
    pub text: Arc<str>,
    /// `None` for a file that is not a script.
    pub main: Option<Arc<Chunk>>,
    pub modules: BTreeMap<String, Arc<Chunk>>,
}

type Files = BTreeMap<String, String>;

impl SourceInput {
    fn version(&self, files: &Files) -> Arc<str> {
        let modules = self.modules.iter().flat_map(|(path, module)| [&**path, &*module.text]);
        let parts = [&*self.site.path, &*self.text].into_iter().chain(modules);
        value::digest(parts.chain(files.iter().flat_map(|(name, text)| [&**name, &**text]))).into()
    }
}

pub struct LoadedFile {
    material: SourceInput,
    files: Arc<Files>,
    pub version: Arc<str>,
    pub script: Option<Arc<Script>>,
    pub definitions: Definitions,
    pub remarks: Diagnostics,
}

/// What is wrong with a file that loads all the same.
#[derive(Default)]
pub struct Diagnostics {
    /// These fail `check`, and are warnings elsewhere.
    pub faults: Vec<Error>,
    pub warnings: Vec<Error>,
}

/// A script as a run keeps it. Stored runs depend on this shape.
#[derive(Serialize, Deserialize)]
struct Pinned {
    path: SourcePath,
    text: Arc<str>,
    /// The hash of each module's text, which is stored on its own.
    modules: BTreeMap<String, String>,
    files: Arc<Files>,
}

impl LoadedFile {
    pub(super) fn build(
        material: SourceInput,
        read: Reader,
        environment: &Environment,
        services: &Arc<Services>,
    ) -> Result<Arc<Self>, Vec<Error>> {
        let files = Arc::new(Mutex::new(Files::new()));
        let noted = files.clone();
        let read: Reader =
            Arc::new(move |name| read(name).inspect(|text| _ = noted.lock().insert(name.to_owned(), text.clone())));
        let loaded = material.main.clone().map(|main| Script::load(main, material.modules.clone(), read.clone()));
        let (script, declarations) = loaded.transpose().map_err(|error| vec![error])?.unzip();

        let mut declaring = Declaring::new(&material, material.version(&files.lock()), environment, services);
        if let Some((script, declarations)) = script.as_ref().zip(declarations) {
            declare::script(&mut declaring, script, declarations);
        } else if let Some(format) = Format::of(&material.site) {
            let declared = foreign::declare(&mut declaring, format, &material.folder, &read);
            declared.map_err(|error| vec![error.at(Location::new(&material.site.path, None))])?;
        }
        let (definitions, remarks) = declaring.finish()?;
        let files = Arc::new(std::mem::take(&mut *files.lock()));
        Ok(Arc::new(Self { version: material.version(&files), material, files, script, definitions, remarks }))
    }

    /// The same version of the file, under other variables.
    pub(super) fn rebuilt(&self, environment: &Environment, services: &Arc<Services>) -> Result<Arc<Self>, Vec<Error>> {
        Self::build(self.material.clone(), reader_of(self.files.clone()), environment, services)
    }

    pub(super) fn emptied_since(&self, earlier: &Self) -> Option<Error> {
        let path = &self.material.site.path;
        if disk::was_emptied(&earlier.material.text, &self.material.text) {
            return Some(disk::emptied().at(Location::new(path, None)));
        }
        let (name, _) = self
            .files
            .iter()
            .find(|(name, now)| earlier.files.get(*name).is_some_and(|then| disk::was_emptied(then, now)))?;
        Some(disk::emptied().about(name).at(Location::new(path, None)))
    }

    /// Whether the file or one of its modules has `word` as a string of its own.
    pub fn mentions(&self, word: &str) -> bool {
        let texts =
            || [&self.material.text].into_iter().chain(self.material.modules.values().map(|module| &module.text));
        ['"', '\''].iter().any(|quote| texts().any(|text| text.contains(&format!("{quote}{word}{quote}"))))
    }

    /// What to store, by hash, so that `unpin` can make this version again.
    pub fn pin(&self) -> Vec<(String, String)> {
        let SourceInput { site, text, modules, .. } = &self.material;
        let mut contents: Vec<_> =
            modules.values().map(|module| (value::digest([&*module.text]), module.text.to_string())).collect();
        let modules = modules.keys().cloned().zip(contents.iter().map(|(hash, _)| hash.clone())).collect();
        let pinned = Pinned { path: site.clone(), text: text.clone(), modules, files: self.files.clone() };
        contents.push((self.version.to_string(), value::json!(pinned).to_string()));
        contents
    }

    /// It runs the script, so it is called on a worker.
    pub fn unpin(
        version: &str,
        stored: impl Fn(&str) -> Result<String>,
        environment: &Environment,
        services: &Arc<Services>,
    ) -> Result<Arc<Self>> {
        let Pinned { path: site, text, modules, files } =
            serde_json::from_str(&stored(version)?).context(|| "a stored script is damaged")?;
        let module =
            |(path, hash): (String, String)| Chunk::compile(&path, stored(&hash)?.into()).map(|chunk| (path, chunk));
        let (main, modules) =
            (super::compile(&site.path, &text)?, modules.into_iter().map(module).collect::<Result<_>>()?);
        let built = Self::build(
            SourceInput { site, folder: PathBuf::new(), text, main, modules },
            reader_of(files),
            environment,
            services,
        );
        built.map_err(|errors| {
            errors.into_iter().next().unwrap_or_else(|| Error::failed("a stored script does not load"))
        })
    }
}

fn reader_of(files: Arc<Files>) -> Reader {
    Arc::new(move |name| {
        files.get(name).cloned().ok_or_else(|| Error::failed(format!("{name}: the file cannot be read")))
    })
}
