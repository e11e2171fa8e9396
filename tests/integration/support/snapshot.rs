//! Output made ready for `insta::assert_snapshot!`.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::CommandOutput;

/// Replaces what differs between runs: temporary folders, ports, times, ids and durations.
pub fn redact(text: &str) -> String {
    static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let rules = [
            (r"(/[\w.-]+)*/\.tmp\w{6}", "[tmp]"),
            (r"127\.0\.0\.1:\d{4,5}", "127.0.0.1:[port]"),
            (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z", "[time]"),
            (r"\b[0-9a-f]{12,}\b", "[id]"),
            (r"\b\d+(\.\d+)? m?s\b", "[duration]"),
        ];
        rules.map(|(pattern, replacement)| (Regex::new(&format!("(?-u){pattern}")).unwrap(), replacement)).into()
    });
    let mut text = text.to_owned();
    for (pattern, replacement) in RULES.iter() {
        text = pattern.replace_all(&text, *replacement).into_owned();
    }
    text
}

/// All that the user sees, redacted.
impl fmt::Display for CommandOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => writeln!(f, "exit code: {code}")?,
            None => writeln!(f, "killed by a signal")?,
        }
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if !text.is_empty() {
                writeln!(f, "--- {name}\n{}", redact(text.trim_end()))?;
            }
        }
        Ok(())
    }
}
