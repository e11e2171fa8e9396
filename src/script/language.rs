//! The script languages, and their file names.

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Lua,
    Rhai,
}

impl Language {
    /// Returns the language that the extension of `path` names.
    pub fn of(path: &str) -> Option<Self> {
        let (_, extension) = path.rsplit_once('.')?;
        match extension.to_ascii_lowercase().as_str() {
            "lua" => Some(Self::Lua),
            "rhai" => Some(Self::Rhai),
            _ => None,
        }
    }

    /// Returns the path of a module's file. The names `a.b` and `a/b` both mean `lib/a/b`.
    pub(super) fn module_path(self, name: &str) -> String {
        let extension = match self {
            Self::Lua => "lua",
            Self::Rhai => "rhai",
        };
        format!("lib/{}.{extension}", name.replace('.', "/"))
    }
}
