//! What a file's path implies for the definitions in it: their scope, and the permission that they require.

use serde::{Deserialize, Serialize};

use crate::domain::Scope;

/// The first part of the path of an embedded script.
pub const BUILT_IN_PREFIX: &str = "(built-in)";
/// The first part of the path of a file in `$TOOL_DIR`.
pub const TOOL_DIR_PREFIX: &str = "$TOOL_DIR";

/// A file's path as messages show it: relative to the hub's folder, or beginning with one of the prefixes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SourcePath {
    pub path: String,
}

impl SourcePath {
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into() }
    }

    pub fn is_in_tool_dir(&self) -> bool {
        self.path.starts_with(TOOL_DIR_PREFIX)
    }

    pub fn scope(&self) -> Scope {
        if self.path.starts_with(BUILT_IN_PREFIX) {
            return Scope::BuiltIn;
        }
        match self.top_folder_and_name() {
            Some((folder, name)) if folder == "agents" => Scope::Agent(name),
            Some((folder, name)) if folder == "teams" => Scope::Team(name),
            Some((folder, name)) if folder == "flows" => Scope::Flow(name),
            _ => Scope::Global,
        }
    }

    /// Returns the permission of `restricted/<permission>.lua`, or of any file under `restricted/<permission>/`.
    pub fn permission(&self) -> Option<String> {
        let (folder, name) = self.top_folder_and_name()?;
        (folder == "restricted").then_some(name)
    }

    pub fn lowercase_file_name(&self) -> String {
        self.path.rsplit('/').next().unwrap_or_default().to_lowercase()
    }

    pub fn file_stem(&self) -> Option<&str> {
        std::path::Path::new(&self.path).file_stem()?.to_str()
    }

    pub fn parent_folder_name(&self) -> Option<&str> {
        self.path.rsplit('/').nth(1)
    }

    /// Whether the file is directly in a folder of this name, in any letter case.
    pub fn is_in_folder(&self, name: &str) -> bool {
        self.parent_folder_name().is_some_and(|parent| parent.eq_ignore_ascii_case(name))
    }

    /// Returns `agents` and `buyer` for both `Agents/buyer.lua` and `agents/buyer/agent.lua`. A leading `tools/` or
    /// `$TOOL_DIR/` is skipped, because the special folders also work inside those.
    fn top_folder_and_name(&self) -> Option<(String, String)> {
        let path = match self.path.split_once('/') {
            Some((first, rest)) if first.eq_ignore_ascii_case("tools") || first == TOOL_DIR_PREFIX => rest,
            _ => &self.path,
        };
        let (folder, rest) = path.split_once('/')?;
        let (name, _) = rest.split_once('/').or_else(|| rest.rsplit_once('.'))?;
        Some((folder.to_lowercase(), name.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_determines_the_scope() {
        for (path, scope) in [
            ("hub.lua", Scope::Global),
            ("tools/a.lua", Scope::Global),
            ("tools/agents.lua", Scope::Global),
            ("tools/shop/agents/a/x.lua", Scope::Global),
            ("agents/a.rhai", Scope::Agent("a".into())),
            ("agents/a/tools/deep/x.lua", Scope::Agent("a".into())),
            ("tools/Agents/a/x.lua", Scope::Agent("a".into())),
            ("$TOOL_DIR/teams/a/x.lua", Scope::Team("a".into())),
            ("flows/a/flow.lua", Scope::Flow("a".into())),
        ] {
            assert_eq!(SourcePath::new(path).scope(), scope, "{path}");
        }
    }
}
