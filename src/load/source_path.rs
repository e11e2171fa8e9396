//! What a file's path says about the things that it declares.

use serde::{Deserialize, Serialize};

use super::discover::{BORROWED, File};
use crate::domain::Scope;

/// What the paths of the embedded scripts begin with.
pub const BUILT_IN: &str = "(built-in)";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SourcePath {
    pub path: String,
}

impl SourcePath {
    pub fn of(file: &File) -> Self {
        Self { path: file.path.clone() }
    }

    pub fn is_borrowed(&self) -> bool {
        self.path.starts_with(BORROWED)
    }

    /// `$TOOL_DIR` is laid out like `tools/`, and the folders that mean something work inside both.
    fn folder_and_name(&self) -> Option<(String, String)> {
        let inner = self.path.split_once('/').filter(|(top, _)| top.eq_ignore_ascii_case("tools") || *top == BORROWED);
        folder_and_name(inner.map_or(&self.path, |(_, inner)| inner))
    }

    pub fn scope(&self) -> Scope {
        if self.path.starts_with(BUILT_IN) {
            return Scope::BuiltIn;
        }
        match self.folder_and_name() {
            Some((folder, name)) if folder == "agents" => Scope::Agent(name),
            Some((folder, name)) if folder == "teams" => Scope::Team(name),
            Some((folder, name)) if folder == "flows" => Scope::Flow(name),
            _ => Scope::Global,
        }
    }

    /// The permission of `restricted/<permission>.lua`, and of all under `restricted/<permission>/`.
    pub fn permission(&self) -> Option<String> {
        self.folder_and_name().filter(|(folder, _)| folder == "restricted").map(|(_, name)| name)
    }

    /// The file's name in lower case.
    pub fn file_name(&self) -> String {
        self.path.rsplit('/').next().unwrap_or_default().to_lowercase()
    }
}

/// `Agents/buyer.lua` and `agents/buyer/agent.lua` both give `agents` and `buyer`.
fn folder_and_name(path: &str) -> Option<(String, String)> {
    let (folder, rest) = path.split_once('/')?;
    let (name, _) = rest.split_once('/').or_else(|| rest.rsplit_once('.'))?;
    Some((folder.to_lowercase(), name.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_gives_the_scope() {
        let (agent, team, flow) = (Scope::Agent("a".into()), Scope::Team("a".into()), Scope::Flow("a".into()));
        for (path, scope) in [
            ("hub.lua", Scope::Global),
            ("tools/a.lua", Scope::Global),
            ("tools/agents.lua", Scope::Global),
            ("tools/shop/agents/a/x.lua", Scope::Global),
            ("agents/a.rhai", agent.clone()),
            ("agents/a/tools/deep/x.lua", agent.clone()),
            ("tools/Agents/a/x.lua", agent),
            ("$TOOL_DIR/teams/a/x.lua", team),
            ("flows/a/flow.lua", flow),
        ] {
            assert_eq!(SourcePath { path: path.into() }.scope(), scope, "{path}");
        }
    }
}
