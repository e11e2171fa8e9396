//! Generates the editor stubs for Lua and Rhai from the host table.
//!
//! The test at the end also generates `docs/reference.md`, and fails when that page or the Lua stubs are stale.
//! An *owner* is the part of a function's path before the last dot, such as `ctx.http` or `json`.

use std::collections::BTreeSet;

use super::{HostFunction, HostFunctionBody, TABLE};
use crate::domain::DECLARATIONS;
use crate::schema::types;

/// Returns LuaCATS annotations for every host function.
pub fn lua_stubs() -> String {
    let mut lines =
        vec!["---@meta".to_owned(), "-- Generated from the host table: see docs/architecture.md.".to_owned()];
    for class in &TABLE.classes {
        lines.push(format!("\n---@class {}", class.name));
        for (field, help) in class.fields {
            lines.push(format!("---@field {} {help}", field.replacen(':', "", 1)));
        }
    }
    for owner in owners().into_iter().filter(|owner| !owner.is_empty()) {
        lines.extend(lua_class(owner));
    }
    lines.join("\n") + "\n"
}

fn lua_class(owner: &str) -> Vec<String> {
    let mut lines = vec![format!("\n---@class {}", class_name(owner))];
    let nested_owners: BTreeSet<_> =
        TABLE.members(owner).filter(|name| TABLE.find(&format!("{owner}.{name}")).is_none()).collect();
    for name in nested_owners {
        lines.push(format!("---@field {name} {}", class_name(&format!("{owner}.{name}"))));
    }
    for HostFunction { signature, help, body, .. } in functions_of(owner) {
        let (_, name) = signature.owner_and_name();
        let field_type = if is_field(body) {
            signature.returns().unwrap_or("any").to_owned()
        } else {
            signature.0.replacen(signature.path(), "fun", 1)
        };
        lines.push(format!("---@field {name} {field_type} # {help}"));
    }
    if is_global_module(owner) {
        lines.push(format!("{owner} = {{}}"));
    }
    lines
}

/// Returns a `.d.rhai` file, in the format of Rhai's `Engine::definitions`.
pub fn rhai_definitions() -> String {
    let mut text = "module static;\n".to_owned();
    for keyword in DECLARATIONS {
        text.push_str(&format!("\nfn {keyword}(name: String, fields: Map);\n"));
    }
    text.push_str(
        "\n/// The text of a file beside the script, read when it loads.\nfn file(name: String) -> String;\n",
    );
    text.push_str(&rhai_schema_types());
    for owner in owners().into_iter().filter(|owner| !owner.is_empty()) {
        let definitions = if is_global_module(owner) { rhai_module(owner) } else { rhai_methods(owner) };
        text.push_str(&definitions);
    }
    text
}

/// Returns the definitions of the `t` module and of the methods that refine its types.
fn rhai_schema_types() -> String {
    let mut text = "\nmodule t {\n".to_owned();
    for name in types::CONSTRUCTORS {
        let first_param = if matches!(name, "enum" | "list" | "object") { "of: ?, " } else { "" };
        text.push_str(&format!("    fn {name}({}) -> Type;\n", first_param.trim_end_matches(", ")));
        text.push_str(&format!("    fn {name}({first_param}description: String) -> Type;\n"));
    }
    text.push_str("}\n\nfn optional(this: Type) -> Type;\nfn secret(this: Type) -> Type;\n");
    for name in types::REFINEMENTS.iter().filter(|name| **name != "secret") {
        text.push_str(&format!("fn {name}(this: Type, value: ?) -> Type;\n"));
    }
    text
}

fn rhai_module(owner: &str) -> String {
    let lines = functions_of(owner).flat_map(|function| rhai_overloads(function, None));
    let body: String = lines.map(|line| format!("    {line}\n")).collect();
    format!("\nmodule {owner} {{\n{body}}}\n")
}

/// Returns the methods of an object such as `ctx.http`, after the getter that leads to it.
fn rhai_methods(owner: &str) -> String {
    let class = class_name(owner);
    let mut lines = Vec::new();
    if let Some((parent, name)) = owner.rsplit_once('.') {
        lines.push(format!("fn get {name}(this: {}) -> {class};", class_name(parent)));
    }
    lines.extend(functions_of(owner).flat_map(|function| rhai_overloads(function, Some(&class))));
    format!("\n{}\n", lines.join("\n"))
}

/// Rhai has no optional parameters, so there is an overload for each number of arguments. A method takes its
/// `receiver_class` first.
fn rhai_overloads(
    HostFunction { signature, help, body, .. }: &HostFunction,
    receiver_class: Option<&str>,
) -> Vec<String> {
    let getter = if is_field(body) { "get " } else { "" };
    let (_, name) = signature.owner_and_name();
    let returns = signature.returns().map_or("()", rhai_type);
    let required_count = signature.params().take_while(|(name, _)| !name.ends_with('?')).count();

    let mut lines = Vec::new();
    for count in required_count..=signature.params().count() {
        let mut params = Vec::new();
        if let Some(class) = receiver_class {
            params.push(format!("this: {class}"));
        }
        for (param, param_type) in signature.params().take(count) {
            params.push(format!("{}: {}", param.trim_end_matches('?'), rhai_type(param_type)));
        }
        lines.push(format!("/// {help}"));
        lines.push(format!("fn {getter}{name}({}) -> {returns};", params.join(", ")));
    }
    lines
}

fn rhai_type(luacats: &str) -> &'static str {
    match luacats {
        "string" => "String",
        "integer" => "int",
        "boolean" => "bool",
        "Step" => "FnPtr",
        list if list.ends_with("[]") && !list.contains('|') => "Array",
        map if map.starts_with("table") || TABLE.classes.iter().any(|class| class.name == map) => "Map",
        _ => "?",
    }
}

/// Returns each owner once, in the table's order.
fn owners() -> Vec<&'static str> {
    let mut owners = Vec::new();
    for function in &TABLE.functions {
        let (owner, _) = function.signature.owner_and_name();
        if !owners.contains(&owner) {
            owners.push(owner);
        }
    }
    owners
}

/// Returns true for a module such as `json`, and false for what a script gets as a parameter: `ctx` or `job`.
fn is_global_module(owner: &str) -> bool {
    !owner.starts_with("ctx") && owner != "job"
}

fn is_field(body: &HostFunctionBody) -> bool {
    matches!(body, HostFunctionBody::Property(_) | HostFunctionBody::Trigger | HostFunctionBody::Lookup(_))
}

fn functions_of(owner: &str) -> impl Iterator<Item = &'static HostFunction> {
    TABLE.functions.iter().filter(move |function| function.signature.owner_and_name().0 == owner)
}

/// Turns `ctx.http` into `CtxHttp`.
fn class_name(owner: &str) -> String {
    owner.split('.').flat_map(|part| [part[..1].to_uppercase(), part[1..].to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// Returns the text of `docs/reference.md`.
    fn reference_page() -> String {
        let mut page = "# Reference: host functions\n\n\
        Generated from the host table. Names are in Lua's spelling; in Rhai a module's function is `url::encode(x)`,\n\
        and `ctx` and `job` are the same. A `?` marks what may be left out. A `Duration` is \
        `\"500ms\"`, `\"30s\"`, `\"2d\"`\n\
        or a number of seconds. A `Step` is a function of `ctx`, and `Steps` is a table of them.\n"
            .to_owned();
        let row = |code: &str, help: &str| format!("| `{code}` | {} |\n", help.replace('|', "\\|"));
        for owner in owners() {
            page += &format!("\n## {}\n\n| | |\n|---|---|\n", if owner.is_empty() { "base" } else { owner });
            page.extend(functions_of(owner).map(|function| row(function.signature.0, function.help)));
        }
        page += "\n## Tables\n";
        for class in &TABLE.classes {
            page += &format!("\n### {}\n\n| | |\n|---|---|\n", class.name);
            page.extend(class.fields.iter().map(|(field, help)| row(field, help)));
        }
        page
    }

    #[test]
    fn generated_files_are_current() {
        for (file, current) in [("stdlib/types/host.lua", lua_stubs()), ("docs/reference.md", reference_page())] {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
            if std::env::var_os("HUBRUN_REGENERATE").is_some() {
                std::fs::write(&path, &current).unwrap();
            }
            let stored = std::fs::read_to_string(path).unwrap_or_default();
            assert!(stored == current, "{file} is stale: run `HUBRUN_REGENERATE=1 cargo test --lib generated`");
        }
    }
}
