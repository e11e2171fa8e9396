//! `.env` and `restricted/.env`.

use std::path::Path;
use std::sync::Arc;

use super::disk::{self, Disk};
use super::dotenv;
use crate::domain::{Environment, Variables};
use crate::error::{Error, Location};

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
        if !disk.has(&path) {
            return if unsettled { last_good.clone() } else { Arc::default() };
        }
        let parsed = disk.read(&path).and_then(|text| {
            if text.trim().is_empty() && !last_good.is_empty() {
                Err(disk::emptied())
            } else {
                dotenv::parse(name, &text)
            }
        });
        parsed.map(Arc::new).unwrap_or_else(|error| {
            errors.push(error.at(Location::new(name, None)));
            last_good.clone()
        })
    };
    Environment {
        open: load_one(".env", &last_good.open),
        restricted: load_one("restricted/.env", &last_good.restricted),
        forced,
    }
}
