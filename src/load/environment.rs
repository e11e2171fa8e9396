//! Loads the variables in `.env` and `restricted/.env`.

use std::path::Path;
use std::sync::Arc;

use super::file_cache::FileCache;
use super::{dotenv, empty_file};
use crate::domain::{Environment, Variables};
use crate::error::{Error, Location, Result};

/// A file keeps its last good version if it fails to load, or if it is missing while the folder `is_unsettled`.
pub fn load_environment(
    root: &Path,
    cache: &mut FileCache,
    last_good: &Environment,
    test_overrides: Arc<Variables>,
    is_unsettled: bool,
    errors: &mut Vec<Error>,
) -> Environment {
    if last_good.is_withheld {
        return last_good.clone();
    }
    let mut load_file = |name: &str, last_good: &Arc<Variables>| {
        let path = root.join(name);
        if !cache.exists(&path) {
            return if is_unsettled { last_good.clone() } else { Arc::default() };
        }
        match read_variables(cache, &path, name, last_good) {
            Ok(variables) => Arc::new(variables),
            Err(error) => {
                errors.push(error.at(Location::new(name, None)));
                last_good.clone()
            }
        }
    };
    Environment {
        unrestricted: load_file(".env", &last_good.unrestricted),
        restricted: load_file("restricted/.env", &last_good.restricted),
        test_overrides,
        is_withheld: false,
    }
}

fn read_variables(cache: &mut FileCache, path: &Path, name: &str, last_good: &Variables) -> Result<Variables> {
    let text = cache.read(path)?;
    if text.trim().is_empty() && !last_good.is_empty() {
        return Err(empty_file::error());
    }
    dotenv::parse(name, &text)
}
