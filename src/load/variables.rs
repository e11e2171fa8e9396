//! `.env` and `restricted/.env`.

use std::path::Path;
use std::sync::Arc;

use super::disk::{self, Disk};
use crate::domain::{Environment, Variables};
use crate::error::{Error, Place, Result};

/// A file that does not load, or that vanished a moment ago, keeps its last good version.
pub fn load(
    root: &Path,
    disk: &mut Disk,
    last_good: &Environment,
    forced: Arc<Variables>,
    unsettled: bool,
    errors: &mut Vec<Error>,
) -> Environment {
    let mut load_one = |name: &str, last_good: &Arc<Variables>| {
        let path = root.join(name);
        if path.symlink_metadata().is_err() {
            return if unsettled { last_good.clone() } else { Arc::default() };
        }
        let parsed = disk.read(&path).and_then(|text| {
            if text.trim().is_empty() && !last_good.is_empty() { Err(disk::emptied()) } else { parse(name, &text) }
        });
        parsed.map(Arc::new).unwrap_or_else(|error| {
            errors.push(error.at(Place::new(name, None)));
            last_good.clone()
        })
    };
    Environment {
        open: load_one(".env", &last_good.open),
        restricted: load_one("restricted/.env", &last_good.restricted),
        forced,
    }
}

/// The message gives the line's number and never its text, which may be a secret.
fn parse(name: &str, text: &str) -> Result<Variables> {
    // dotenvy would read the password `pa$sword` as `pa`. Here only `${NAME}` stands for a variable.
    let escaped = |line: &str| match line.split_once('=') {
        Some((_, value)) if !value.trim_start().starts_with('\'') => {
            line.replace("\\$", "$").replace('$', "\\$").replace("\\${", "${")
        }
        _ => line.to_owned(),
    };
    let text = &text.split_inclusive('\n').map(escaped).collect::<String>();
    dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(|error| {
        let line = match &error {
            dotenvy::Error::LineParse(part, _) => {
                text.find(part.trim_end()).map(|start| text[..start].matches('\n').count() + 1)
            }
            _ => None,
        };
        Error::invalid("this line is not NAME=value")
            .at(Place::new(name, line))
            .hint("put a value that has spaces or quotes in single quotes")
    })
}
