//! `hubrun types`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{Exit, Invocation};
use crate::catalog::Catalog;
use crate::domain::{Caller, Origin, Tool};
use crate::error::{Context, Error, Location, Result};
use crate::host;
use crate::hub::Hub;
use crate::schema::luacats;
use crate::value::{Map, Value, json};

const STUBS_FOLDER: &str = ".hubrun/types";
const LUARC_FILE: &str = ".luarc.json";
const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();

pub async fn run(cli: &Invocation) -> Result<Exit> {
    let files = write_stubs(&cli.hub_root()?).await?;
    cli.print_result(&json!({ "files": files }), || files.iter().map(|file| format!("wrote {file}\n")).collect());
    Ok(Exit::Done)
}

/// Writes the editor stubs and settings, and returns their paths. It uses as much of the hub as loads, since an
/// editor's help is needed most while a file is broken.
pub async fn write_stubs(root: &Path) -> Result<Vec<String>> {
    let (hub, load_errors) = Hub::load(root).await?;
    for error in &load_errors {
        tracing::warn!("{error}");
    }
    hub.store().prepare()?;
    hub.snapshot().await_connectors(&Caller::local()).await;
    let gate = hub.snapshot().gate();
    hub.close().await;

    let tools = tools_called_by_name(&gate.catalog);
    let stubs = [
        ("declarations.lua", include_str!("../../stdlib/types/declarations.lua").into()),
        ("testing.lua", include_str!("../../stdlib/types/testing.lua").into()),
        ("host.lua", host::lua_stubs()),
        ("tools.lua", lua_tool_stubs(&tools)),
        ("hubrun.d.rhai", host::rhai_definitions()),
        ("tools.d.rhai", rhai_tool_stubs(&tools)),
    ];
    let mut files = Vec::new();
    for (name, text) in stubs {
        files.push((format!("{STUBS_FOLDER}/{name}"), hub.mask().text(&text).into_owned()));
    }
    if let Some(text) = updated_luarc(root) {
        files.push((LUARC_FILE.to_owned(), text));
    }

    fs::create_dir_all(root.join(STUBS_FOLDER)).context(|| format!("cannot make {STUBS_FOLDER}"))?;
    let mut written = Vec::new();
    for (path, text) in files {
        fs::write(root.join(&path), text).context(|| format!("cannot write {path}"))?;
        written.push(path);
    }
    Ok(written)
}

/// Returns one definition for each name that a script can call, sorted by name.
fn tools_called_by_name(catalog: &Catalog) -> Vec<&Tool> {
    let mut tools = BTreeMap::new();
    for tool in catalog.names().flat_map(|name| catalog.definitions(name)) {
        let is_other_kind =
            matches!(tool.origin, Origin::Agent(_) | Origin::Prompt | Origin::Resource(_) | Origin::Database { .. });
        if !tool.is_override && !is_other_kind {
            // A hub's tool comes after a built-in tool of the same name, so it replaces that one.
            tools.insert(&tool.name, tool.as_ref());
        }
    }
    tools.into_values().collect()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn lua_tool_stubs(tools: &[&Tool]) -> String {
    let stubs: String = tools.iter().copied().map(lua_tool_stub).collect();
    format!("---@meta\n{stubs}")
}

fn lua_tool_stub(tool: &Tool) -> String {
    let class = format!("ToolArgs.{}", tool.name);
    let params = tool.params.as_ref().map_or(&Value::Null, |params| params.json());
    let fields: String = luacats::fields(params)
        .map(|(name, lua_type, help)| format!("---@field {name} {lua_type} # {}\n", one_line(help)))
        .collect();
    let key = luacats::key(&tool.name);
    let optional = if params["required"].as_array().is_none_or(Vec::is_empty) { "?" } else { "" };
    let returns = tool.returns.as_ref().map_or("any".into(), |returns| luacats::type_of(returns.json()));
    let description = one_line(tool.description.as_deref().unwrap_or_default());
    format!(
        "\n---@class {class}\n{fields}\n---@class Tools\n\
         ---@field {key} fun(args{optional}: {class}): {returns} # {description}\n"
    )
}

/// Rhai calls every tool through `invoke`, so the tools are listed in that function's doc comment.
fn rhai_tool_stubs(tools: &[&Tool]) -> String {
    let doc_comment: String = tools.iter().copied().map(rhai_doc_line).collect();
    format!("module static;\n\n{doc_comment}fn invoke(this: Ctx, name: String, args: Map) -> ?;\n")
}

fn rhai_doc_line(tool: &Tool) -> String {
    let params = tool.params.as_ref().map_or("{}".into(), |params| luacats::type_of(params.json()));
    let description = one_line(tool.description.as_deref().unwrap_or_default());
    format!("/// - `{}` takes `{params}`. {description}\n", tool.name)
}

/// Returns the text of `.luarc.json` with hubrun's settings added and the user's preserved. Returns `None` if the
/// file already lists the stubs or cannot be parsed.
fn updated_luarc(root: &Path) -> Option<String> {
    let mut settings = read_luarc(root)?;
    let builtins = json!({ "io": "disable", "os": "disable", "debug": "disable", "coroutine": "disable" });
    settings.entry("runtime.version").or_insert(json!("Lua 5.4"));
    settings.entry("runtime.path").or_insert(json!(["lib/?.lua"]));
    settings.entry("runtime.builtin").or_insert(builtins);

    let mut settings = Value::from(settings);
    let library = match settings.pointer_mut("/workspace/library") {
        Some(nested) => nested,
        None => &mut settings["workspace.library"],
    };
    if library.to_string().contains(STUBS_FOLDER) {
        return None;
    }
    let mut folders = library.as_array().cloned().unwrap_or_default();
    folders.push(STUBS_FOLDER.into());
    *library = folders.into();
    Some(format!("{settings:#}\n"))
}

/// A missing or empty file has no settings. One that cannot be parsed returns `None`, with a warning unless it
/// already mentions the stubs.
fn read_luarc(root: &Path) -> Option<Map> {
    let bytes = fs::read(root.join(LUARC_FILE)).unwrap_or_default();
    let json = bytes.strip_prefix(UTF8_BOM).unwrap_or(&bytes).trim_ascii();
    if json.is_empty() {
        return Some(Map::new());
    }
    if let Ok(settings) = serde_json::from_slice(json) {
        return Some(settings);
    }
    if !String::from_utf8_lossy(&bytes).contains(STUBS_FOLDER) {
        let warning = Error::invalid("it is not plain JSON in UTF-8, so it is left as it is")
            .at(Location::new(LUARC_FILE, None))
            .hint(format!("add \"{STUBS_FOLDER}\" to its \"workspace.library\""));
        tracing::warn!("{warning}");
    }
    None
}
