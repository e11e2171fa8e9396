//! Reads a spec, and follows its references.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use crate::budget::Budget;
use crate::domain::Layout;
use crate::error::{Context, Error, Result};
use crate::value::{self, ByteSize, Value};
use crate::{markdown, net};

const MAX_SIZE: ByteSize = ByteSize::megabytes(64);
/// YAML's aliases can expand a small file without bound.
const MAX_MEMORY: ByteSize = ByteSize::megabytes(1024);
const MAX_FILES: usize = 5000;
const MAX_REFERENCE_CHAIN: usize = 32;

pub struct Spec {
    pub root: Value,
    /// Where it was downloaded from.
    pub url: Option<Url>,
    /// The other files that it refers to. Each `$ref` to one has been rewritten as `PATH#POINTER`, with this path.
    other_files: HashMap<PathBuf, Result<Value>>,
}

impl Spec {
    /// This blocks. It calls `on_read` just before it reads each file.
    pub fn read(path: &Path, layout: &Layout, on_read: &mut dyn FnMut(&Path)) -> Result<Self> {
        let main_path = layout.resolve(path).context(|| format!("cannot follow {}", path.display()))?;
        // A spec outside the hub may refer only to what is beside it.
        let boundary =
            if main_path.starts_with(&layout.root) { &layout.root } else { main_path.parent().unwrap_or(&main_path) };
        let mut pending = Vec::new();
        let mut load = |path: &Path, pending: &mut Vec<PathBuf>| {
            if !path.starts_with(boundary) || (layout.is_secret(path) && !is_in_restricted(path, layout)) {
                return Err(Error::denied("it is outside the hub, or may contain secrets"));
            }
            on_read(path);
            let mut document = parse(&read_file(path)?)?;
            rewrite_references(&mut document, &mut |reference| {
                absolute_reference(reference, path, &main_path, layout, pending)
            });
            Ok(document)
        };
        let root = load(&main_path, &mut pending).map_err(|error| error.about(path.display()))?;
        let mut other_files = HashMap::new();
        while let Some(path) = pending.pop().filter(|_| other_files.len() < MAX_FILES) {
            other_files.entry(path).or_insert_with_key(|path| load(path, &mut pending));
        }
        Self::new(root, None, other_files).map_err(|error| error.about(path.display()))
    }

    pub async fn download(url: &Url) -> Result<Vec<u8>> {
        let client = net::builder_for(url.as_str()).gzip(true).redirect(Default::default()).build();
        let request = client.context(|| "cannot set up HTTP")?.get(url.clone());
        let response = request.send().await.and_then(reqwest::Response::error_for_status);
        let cannot_download = || "its `spec` cannot be downloaded";
        let mut response = response.map_err(reqwest::Error::without_url).context(cannot_download)?;
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_SIZE.0
            && let Some(chunk) = response.chunk().await.context(cannot_download)?
        {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    /// This blocks.
    pub fn from_download(bytes: &[u8], url: &Url) -> Result<Self> {
        parse(bytes)
            .and_then(|root| Self::new(root, Some(url.clone()), HashMap::new()))
            .map_err(|error| error.about("its `spec`"))
    }

    fn new(root: Value, url: Option<Url>, other_files: HashMap<PathBuf, Result<Value>>) -> Result<Self> {
        if root.get("swagger").is_some() {
            return Err(
                Error::invalid("this is Swagger 2.0").hint("convert it to OpenAPI 3, as `swagger2openapi` does")
            );
        }
        if !value::text(&root["openapi"]).starts_with("3.") {
            return Err(Error::invalid("this is not OpenAPI 3: it has no field such as `openapi: 3.1.0`"));
        }
        Ok(Self { root, url, other_files })
    }

    /// Returns `node`, or what its `$ref` leads to.
    pub(super) fn resolve<'a>(&'a self, mut node: &'a Value) -> Result<&'a Value> {
        for _ in 0..MAX_REFERENCE_CHAIN {
            let Some(reference) = node["$ref"].as_str() else { return Ok(node) };
            node = self.look_up(reference)?;
        }
        Err(Error::invalid(format!("the reference {} leads back to itself", node["$ref"])))
    }

    pub(super) fn look_up(&self, reference: &str) -> Result<&Value> {
        let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let document = match self.other_files.get(Path::new(file)) {
            _ if file.is_empty() => &self.root,
            Some(document) => document.as_ref().map_err(|error| error.clone().about(file))?,
            None => return Err(Error::invalid(format!("the reference `{reference}` is to another site or download"))),
        };
        let found = document.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
        found.ok_or_else(|| Error::invalid(format!("the reference `{reference}` leads nowhere")))
    }
}

/// All of `restricted/` counts as secret, but a restricted connector may keep its spec there.
fn is_in_restricted(path: &Path, layout: &Layout) -> bool {
    let is_document =
        path.extension().is_some_and(|extension| ["json", "yaml", "yml"].iter().any(|known| extension == *known));
    is_document && path.starts_with(layout.root.join("restricted"))
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    if !path.is_file() {
        return Err(Error::invalid("there is no such file").hint("a `spec` is a path from the hub's root"));
    }
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_SIZE.0 as u64 + 1).read_to_end(&mut bytes));
    read.context(|| "the file cannot be read")?;
    Ok(bytes)
}

fn parse(bytes: &[u8]) -> Result<Value> {
    if bytes.len() > MAX_SIZE.0 {
        return Err(Error::invalid(format!("it is over {MAX_SIZE}")));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(&value::clean_json(&text)).context(|| "this is not JSON");
    }
    markdown::ensure_yaml_fits(&Budget::new(MAX_MEMORY), &text)
        .map_err(|_| Error::invalid("its aliases expand too far"))?;
    value::parse_yaml(&text)
}

fn rewrite_references(node: &mut Value, rewrite: &mut impl FnMut(&str) -> Option<String>) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_references(item, rewrite)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Value::String(reference) if key == "$ref" => {
                        if let Some(rewritten) = rewrite(reference) {
                            *reference = rewritten;
                        }
                    }
                    _ => rewrite_references(field, rewrite),
                }
            }
        }
        _ => {}
    }
}

/// Makes a reference in `file` independent of that file, and adds its target to `pending`.
fn absolute_reference(
    reference: &str,
    file: &Path,
    main: &Path,
    layout: &Layout,
    pending: &mut Vec<PathBuf>,
) -> Option<String> {
    let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
    if name.contains("://") || (name.is_empty() && file == main) {
        return None;
    }
    let name = percent_decode_str(name).decode_utf8_lossy();
    let target = if name.is_empty() { file.to_owned() } else { layout.resolve(&file.parent()?.join(&*name)).ok()? };
    if target == main {
        return Some(format!("#{pointer}"));
    }
    let reference = format!("{}#{pointer}", target.display());
    pending.push(target);
    Some(reference)
}
