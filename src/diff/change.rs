//! One line of the report.

use serde::Serialize;

use crate::value;

const MAX_QUOTED_BYTES: usize = 200;

/// `kind`, `name` and `detail` make a sentence, as in "tool refund no longer needs `finance`".
#[derive(PartialEq, Serialize)]
pub struct Change {
    pub kind: &'static str,
    pub name: String,
    pub widens: bool,
    /// Whatever the hub's files chose is in backticks.
    pub detail: String,
}

impl Change {
    pub fn sentence(&self) -> String {
        format!("{} {} {}", self.kind, quote(&self.name), self.detail)
    }
}

/// A change, before it is known what it is about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Finding {
    pub detail: String,
    pub widens: bool,
}

impl Finding {
    pub fn widens(detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), widens: true }
    }

    pub fn other(detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), widens: false }
    }

    pub fn about(self, kind: &'static str, name: &str) -> Change {
        Change { kind, name: name.to_owned(), widens: self.widens, detail: self.detail }
    }
}

/// Returns a Markdown code span of one line, in which a pull request shows no link, mention or markup.
pub(super) fn quote(text: &str) -> String {
    let text = value::truncate(text, MAX_QUOTED_BYTES).replace('`', "'").replace('\n', "\\n");
    format!("`{}`", if text.is_empty() { " ".into() } else { value::escape_control_chars(&text) })
}
