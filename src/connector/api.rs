//! The tools of a connector that `openapi` declares. They come from its spec, and it has no session.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::names::qualified_names;
use crate::domain::{Allowlist, ApiSettings, Connector, Layout, Origin, SpecLocation, Tool};
use crate::error::{Error, Result};
use crate::fingerprint::Fingerprint;
use crate::openapi::{OperationHandler, Spec, list_operations};
use crate::process::workers;

const SPEC_POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct Api {
    operations: Vec<ApiOperation>,
    /// The prefixed name of every operation in the spec, whether or not it is offered.
    pub all_names: Vec<String>,
    /// Why operations are not offered.
    pub warnings: Vec<Error>,
    /// Set if neither the connector nor the spec has a usable URL.
    pub url_error: Option<Error>,
}

struct ApiOperation {
    id: String,
    name: String,
    handler: Arc<OperationHandler>,
}

/// The files that a spec was read from, each as it was then.
#[derive(Default)]
pub struct SpecFiles(Vec<(PathBuf, Option<Fingerprint>)>);

impl SpecFiles {
    fn add(&mut self, path: &Path) {
        self.0.push((path.to_owned(), version_of(path)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub async fn changed(&self) {
        if self.is_empty() {
            return std::future::pending().await;
        }
        // The main file is always looked at. Of the others, which may be thousands, a few are in each round.
        for batch in self.0.chunks(50).cycle() {
            tokio::time::sleep(SPEC_POLL_INTERVAL).await;
            if self.0[..1].iter().chain(batch).any(|(path, version)| version_of(path) != *version) {
                return;
            }
        }
    }
}

fn version_of(path: &Path) -> Option<Fingerprint> {
    path.metadata().ok().map(|file| Fingerprint::of(&file))
}

impl Api {
    /// The spec is parsed on a worker, and is dropped once the operations are built.
    pub async fn load(name: &str, settings: &Arc<ApiSettings>, layout: &Layout) -> (Result<Self>, SpecFiles) {
        let (name, settings, layout) = (name.to_owned(), settings.clone(), layout.clone());
        let download = match &settings.spec {
            SpecLocation::Url(url) => Spec::download(url).await,
            SpecLocation::File(_) => Ok(Vec::new()),
        };
        let load = move || {
            let mut files = SpecFiles::default();
            let spec = match &settings.spec {
                SpecLocation::Url(url) => Spec::from_download(&download?, url),
                SpecLocation::File(path) => {
                    // This is the path before its symbolic links are followed, which a deploy may change.
                    files.add(&layout.root.join(path));
                    Spec::read(path, &layout, &mut |path| files.add(path))
                }
            };
            Ok((spec.map(|spec| Self::new(&spec, &name, &settings)), files))
        };
        workers::run(load).await.unwrap_or_else(|error| (Err(error), SpecFiles::default()))
    }

    /// Returns `None` unless the connector's spec is a file. This blocks.
    pub fn read_file(connector: &Connector, layout: &Layout) -> Option<Result<Self>> {
        let settings = connector.api.as_ref()?;
        let spec = Spec::read(settings.spec_file()?, layout, &mut |_| {});
        Some(spec.map(|spec| Self::new(&spec, &connector.name, settings)))
    }

    fn new(spec: &Spec, connector_name: &str, settings: &Arc<ApiSettings>) -> Self {
        let (listed, mut warnings) = list_operations(spec);
        let ids: Vec<_> = listed.iter().map(|operation| operation.id.as_str()).collect();
        let all_names = qualified_names(connector_name, &ids);
        let base_url = spec.base_url(settings);

        let mut operations = Vec::new();
        for (listed, name) in listed.iter().zip(&all_names) {
            let is_in = |list: &Allowlist| is_listed(list, &listed.id, name);
            if !settings.only.as_ref().is_none_or(is_in) || is_in(&settings.excluded) {
                continue;
            }
            match listed.build(spec, settings) {
                Ok(operation) => {
                    let handler =
                        OperationHandler { operation, settings: settings.clone(), base_url: base_url.clone() };
                    operations.push(ApiOperation {
                        id: listed.id.clone(),
                        name: name.clone(),
                        handler: Arc::new(handler),
                    });
                }
                Err(error) => {
                    warnings.push(error.about(format_args!("the operation \"{}\" is not offered", listed.id)))
                }
            }
        }
        for entry in settings.only.iter().chain([&settings.excluded]).flat_map(Allowlist::entries) {
            if !ids.iter().zip(&all_names).any(|(id, name)| spellings(id, name).iter().any(|it| entry.matches(it))) {
                warnings
                    .push(Error::invalid(format!("`{}` matches no operation", entry.text)).suggest(&entry.text, &ids));
            }
        }
        if ids.is_empty() {
            warnings.push(Error::invalid("its `spec` has no operations"));
        }
        Self { operations, all_names, warnings, url_error: base_url.err() }
    }

    pub fn tools(&self, connector: &Connector) -> Vec<Tool> {
        let tool = |ApiOperation { id, name, handler }: &ApiOperation| Tool {
            name: name.clone(),
            origin: Origin::Connector {
                server: connector.name.clone(),
                relayed: is_listed(&connector.relay, id, name),
            },
            description: Some(handler.operation.description.clone()),
            params: Some(handler.operation.params.clone()),
            annotations: Some(handler.operation.annotations()),
            handler: Some(handler.clone()),
            disabled: None,
            ..Tool::clone(&connector.placeholder)
        };
        self.operations.iter().map(tool).collect()
    }
}

/// The operation `repos/get` is also `repos_get` and `mcp__github__repos_get`.
fn spellings<'a>(id: &'a str, name: &'a str) -> [&'a str; 3] {
    [id, name.splitn(3, "__").nth(2).unwrap_or(name), name]
}

fn is_listed(list: &Allowlist, id: &str, name: &str) -> bool {
    spellings(id, name).iter().any(|spelling| list.matches(spelling))
}
