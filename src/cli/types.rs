//! `hubrun types`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{Exit, Invocation};
use crate::domain::{Caller, Origin, Tool};
use crate::error::{Context, Error, Location, Result};
use crate::host;
use crate::hub::Hub;
use crate::schema::luacats;
use crate::value::{Map, Value, json};

const FOLDER: &str = ".hubrun/types";
const SETTINGS: &str = ".luarc.json";

pub async fn run(cli: &Invocation) -> Result<Exit> {
    let files = write(&cli.hub_root()?).await?;
    cli.print_result(&json!({ "files": files }), || files.iter().map(|file| format!("wrote {file}\n")).collect());
    Ok(Exit::Done)
}

/// It goes by as much of the hub as loads, since an editor's help is wanted most while a file is broken.
pub async fn write(root: &Path) -> Result<Vec<String>> {
    let (hub, mistakes) = Hub::load(root).await?;
    mistakes.iter().for_each(|mistake| tracing::warn!("{mistake}"));
    hub.store().prepare()?;
    hub.snapshot().await_connectors(&Caller::local()).await;
    let gate = hub.snapshot().gate();
    hub.close().await;
    let is_called_by_name = |tool: &&Tool| {
        !tool.is_override && !matches!(tool.origin, Origin::Agent(_) | Origin::Prompt | Origin::Resource(_))
    };
    // A hub's own tool stands after a built-in one of its name.
    let definitions = gate.catalog.names().flat_map(|name| gate.catalog.definitions(name)).map(AsRef::as_ref);
    let tools: BTreeMap<_, _> = definitions.filter(is_called_by_name).map(|tool| (&tool.name, tool)).collect();
    let stubs = [
        ("declarations.lua", include_str!("../../stdlib/types/declarations.lua").into()),
        ("testing.lua", include_str!("../../stdlib/types/testing.lua").into()),
        ("host.lua", host::lua_stubs()),
        ("tools.lua", tools.values().fold("---@meta\n".to_owned(), |all, tool| all + &*lua_stub(tool))),
        ("hubrun.d.rhai", host::rhai_definitions()),
        (
            "tools.d.rhai",
            tools.values().fold("module static;\n\n".to_owned(), |all, tool| all + &*rhai_note(tool)) + INVOKE,
        ),
    ];
    let stubs = stubs.into_iter().map(|(name, text)| (format!("{FOLDER}/{name}"), hub.mask().text(&text).into_owned()));
    let files: Vec<_> = stubs.chain(settings(root)?.map(|text| (SETTINGS.into(), text))).collect();
    fs::create_dir_all(root.join(FOLDER)).context(|| format!("cannot make {FOLDER}"))?;
    let write = |(name, text): (String, String)| {
        fs::write(root.join(&name), text).context(|| format!("cannot write {name}")).map(|()| name)
    };
    files.into_iter().map(write).collect()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn lua_stub(tool: &Tool) -> String {
    let (class, params) =
        (format!("ToolArgs.{}", tool.name), tool.params.as_ref().map_or(&Value::Null, |params| params.json()));
    let field = |(name, kind, help): (String, String, &str)| format!("---@field {name} {kind} # {}\n", one_line(help));
    let optional = if params["required"].as_array().is_none_or(Vec::is_empty) { "?" } else { "" };
    format!(
        "\n---@class {class}\n{}\n---@class Tools\n---@field {} fun(args{optional}: {class}): {} # {}\n",
        luacats::fields(params).map(field).collect::<String>(),
        luacats::key(&tool.name),
        tool.returns.as_ref().map_or("any".into(), |returns| luacats::type_of(returns.json())),
        one_line(tool.description.as_deref().unwrap_or_default()),
    )
}

/// Rhai calls every tool through this one function, so the tools are listed in its help.
const INVOKE: &str = "fn invoke(this: Ctx, name: String, args: Map) -> ?;\n";

fn rhai_note(tool: &Tool) -> String {
    let params = tool.params.as_ref().map_or("{}".into(), |params| luacats::type_of(params.json()));
    format!("/// - `{}` takes `{params}`. {}\n", tool.name, one_line(tool.description.as_deref().unwrap_or_default()))
}

/// The editor's settings with hubrun's added, unless they are there. The user's own stay.
fn settings(root: &Path) -> Result<Option<String>> {
    let bytes = fs::read(root.join(SETTINGS)).unwrap_or_default();
    let json =
        Some(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii()).filter(|json| !json.is_empty());
    let Ok(mut settings) = serde_json::from_slice::<Map>(json.unwrap_or(b"{}")) else {
        if String::from_utf8_lossy(&bytes).contains(FOLDER) {
            return Ok(None);
        }
        let unread =
            Error::invalid("it is not plain JSON in UTF-8, so it is left as it is").at(Location::new(SETTINGS, None));
        tracing::warn!("{}", unread.hint(format!("add \"{FOLDER}\" to its \"workspace.library\"")));
        return Ok(None);
    };
    let absent = json!({ "io": "disable", "os": "disable", "debug": "disable", "coroutine": "disable" });
    let own =
        [("runtime.version", json!("Lua 5.4")), ("runtime.path", json!(["lib/?.lua"])), ("runtime.builtin", absent)];
    own.into_iter().for_each(|(key, value)| _ = settings.entry(key).or_insert(value));
    let mut settings = Value::from(settings);
    let library = match settings.pointer_mut("/workspace/library") {
        Some(nested) => nested,
        None => &mut settings["workspace.library"],
    };
    if library.to_string().contains(FOLDER) {
        return Ok(None);
    }
    *library = library.as_array().into_iter().flatten().cloned().chain([FOLDER.into()]).collect();
    Ok(Some(format!("{settings:#}\n")))
}
