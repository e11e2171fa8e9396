//! The editor stubs and the reference page, made from the host table. A test fails when either is stale.

use std::collections::BTreeSet;

use super::{Body, Function, TABLE};
use crate::schema::types;

/// LuaCATS annotations for every host function.
pub fn lua_stubs() -> String {
    let mut lines =
        vec!["---@meta".to_owned(), "-- Generated from the host table: see docs/architecture.md.".to_owned()];
    for class in &TABLE.classes {
        lines.push(format!("\n---@class {}", class.name));
        lines.extend(
            class.fields.iter().map(|(field, help)| format!("---@field {} {help}", field.replacen(':', "", 1))),
        );
    }
    for owner in owners().into_iter().filter(|owner| !owner.is_empty()) {
        lines.push(format!("\n---@class {}", class_of(owner)));
        let inner: BTreeSet<_> =
            TABLE.members(owner).filter(|name| TABLE.find(&format!("{owner}.{name}")).is_none()).collect();
        lines.extend(inner.iter().map(|name| format!("---@field {name} {}", class_of(&format!("{owner}.{name}")))));
        for Function { signature, help, body } in members(owner) {
            let (name, returns) = (signature.owner_and_name().1, signature.returns());
            let kind = match body {
                Body::Property(_) | Body::Lookup(_) => returns.unwrap_or("any").to_owned(),
                _ => signature.0.replacen(signature.path(), "fun", 1),
            };
            lines.push(format!("---@field {name} {kind} # {help}"));
        }
        if !owner.starts_with("ctx") && owner != "job" {
            lines.push(format!("{owner} = {{}}"));
        }
    }
    lines.join("\n") + "\n"
}

/// A `.d.rhai` file, as Rhai's own `Engine::definitions` writes one. A method takes its owner first.
pub fn rhai_definitions() -> String {
    let mut text = "module static;\n".to_owned();
    for keyword in crate::domain::DECLARATIONS {
        text += &*format!("\nfn {keyword}(name: String, fields: Map);\n");
    }
    text += "\n/// The text of a file beside the script, read when it loads.\nfn file(name: String) -> String;\n";
    text += "\nmodule t {\n";
    for name in types::CONSTRUCTORS {
        let of = if matches!(name, "enum" | "list" | "object") { "of: ?, " } else { "" };
        text += &*format!("    fn {name}({}) -> Type;\n", of.trim_end_matches(", "));
        text += &*format!("    fn {name}({of}description: String) -> Type;\n");
    }
    text += "}\n\nfn optional(this: Type) -> Type;\nfn secret(this: Type) -> Type;\n";
    for name in types::REFINEMENTS.iter().filter(|name| **name != "secret") {
        text += &*format!("fn {name}(this: Type, value: ?) -> Type;\n");
    }
    for owner in owners().into_iter().filter(|owner| !owner.is_empty()) {
        let functions = |this| members(owner).flat_map(move |function| rhai_overloads(function, this));
        text += &*match (owner.rsplit_once('.'), class_of(owner)) {
            (None, _) if !matches!(owner, "ctx" | "job") => {
                format!(
                    "\nmodule {owner} {{\n{}}}\n",
                    functions(None).map(|line| format!("    {line}\n")).collect::<String>()
                )
            }
            (outer, class) => {
                let getter = outer.map(|(outer, name)| format!("fn get {name}(this: {}) -> {class};", class_of(outer)));
                getter.into_iter().chain(functions(Some(&class))).fold("\n".to_owned(), |all, line| all + &*line + "\n")
            }
        };
    }
    text
}

/// Rhai has no optional parameters, so each length of their list is a function.
fn rhai_overloads(Function { signature, help, body }: &Function, this: Option<&str>) -> Vec<String> {
    let param = |(name, kind): (&str, &str)| format!("{}: {}", name.trim_end_matches('?'), rhai_type(kind));
    let getter = if matches!(body, Body::Property(_) | Body::Lookup(_)) { "get " } else { "" };
    let (name, returns) = (signature.owner_and_name().1, signature.returns().map_or("()", rhai_type));
    let required = signature.params().take_while(|(name, _)| !name.ends_with('?')).count();
    let overload = |count| {
        let params =
            this.map(|class| format!("this: {class}")).into_iter().chain(signature.params().take(count).map(param));
        [format!("/// {help}"), format!("fn {getter}{name}({}) -> {returns};", params.collect::<Vec<_>>().join(", "))]
    };
    (required..=signature.params().count()).flat_map(overload).collect()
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

/// In the table's order.
fn owners() -> Vec<&'static str> {
    let mut seen = BTreeSet::new();
    TABLE
        .functions
        .iter()
        .map(|function| function.signature.owner_and_name().0)
        .filter(|owner| seen.insert(*owner))
        .collect()
}

fn members(owner: &str) -> impl Iterator<Item = &'static Function> {
    TABLE.functions.iter().filter(move |function| function.signature.owner_and_name().0 == owner)
}

/// `ctx.http` is `CtxHttp`.
fn class_of(owner: &str) -> String {
    owner.split('.').flat_map(|part| [part[..1].to_uppercase(), part[1..].to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// `docs/reference.md`.
    fn markdown() -> String {
        let mut page = "# Reference: host functions\n\n\
        Generated from the host table. Names are in Lua's spelling; in Rhai a module's function is `url::encode(x)`,\n\
        and `ctx` and `job` are the same. A `?` marks what may be left out. A `Duration` is `\"500ms\"`, `\"30s\"`, `\"2d\"`\n\
        or a number of seconds. A `Step` is a function of `ctx`, and `Steps` is a table of them.\n"
        .to_owned();
        let row = |code: &str, help: &str| format!("| `{code}` | {} |\n", help.replace('|', "\\|"));
        for owner in owners() {
            page += &format!("\n## {}\n\n| | |\n|---|---|\n", if owner.is_empty() { "base" } else { owner });
            page.extend(members(owner).map(|function| row(function.signature.0, function.help)));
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
        for (file, current) in [("stdlib/types/host.lua", lua_stubs()), ("docs/reference.md", markdown())] {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
            if std::env::var_os("HUBRUN_REGENERATE").is_some() {
                std::fs::write(&path, &current).unwrap();
            }
            let stored = std::fs::read_to_string(path).unwrap_or_default();
            assert!(stored == current, "{file} is stale: run `HUBRUN_REGENERATE=1 cargo test generated`");
        }
    }
}
