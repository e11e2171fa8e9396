//! Chooses the hub's database. This happens once, before anything else is loaded.

use std::path::Path;
use std::sync::Arc;

use super::dotenv;
use super::file_cache::FileCache;
use crate::domain::Environment;
use crate::error::{Error, ErrorKind, Location, Result};
use crate::secrets::{EncryptionKey, KEY_VARIABLE, NEW_KEY_VARIABLE};
use crate::store::{DatabaseUrl, Store};

pub const DATABASE_URL_VARIABLE: &str = "HUBRUN_DATABASE_URL";
const ENV_FILE: &str = ".env";

/// Creates the store without connecting or writing anything.
pub fn new_store(root: &Path) -> Result<Store> {
    let environment = read_environment(root)?;
    let Some(url) = environment.setting(DATABASE_URL_VARIABLE) else { return Ok(Store::new(root)) };
    let url = DatabaseUrl::parse(&url).map_err(|error| error.about(DATABASE_URL_VARIABLE))?;
    let Some(key) = environment.setting(KEY_VARIABLE) else {
        let error = Error::invalid(format!("{DATABASE_URL_VARIABLE} needs {KEY_VARIABLE}, the same on every replica"));
        let key_file = EncryptionKey::file().filter(|file| file.exists());
        return Err(error
            .with_hints(key_file.map(|file| format!("for a hub from SQLite, use the text of {}", file.display())))
            .hint("if the hub has no key yet, make one with `openssl rand -hex 32`"));
    };
    Ok(Store::on_postgres(root, url, EncryptionKey::parse(KEY_VARIABLE, &key)?))
}

/// Returns the hub's store on SQLite, whether or not a URL is set. It has the key that replicas would have, if any.
pub fn sqlite_store(root: &Path) -> Result<Store> {
    let key = read_environment(root)?.setting(KEY_VARIABLE).map(|key| EncryptionKey::parse(KEY_VARIABLE, &key));
    Ok(Store::with_key(root, key.transpose()?.unwrap_or_default()))
}

/// Returns the key that a rotation moves to.
pub fn new_key(root: &Path) -> Result<EncryptionKey> {
    let Some(key) = read_environment(root)?.setting(NEW_KEY_VARIABLE) else {
        return Err(Error::invalid(format!("{NEW_KEY_VARIABLE} is not set"))
            .hint("make a key with `openssl rand -hex 32`, store it safely, and set the variable to it"));
    };
    EncryptionKey::parse(NEW_KEY_VARIABLE, &key).map_err(|error| error.with_kind(ErrorKind::Invalid))
}

/// The loader reports a broken `.env`. It is an error here too if it may name the database, since the hub would
/// otherwise start on an empty SQLite.
fn read_environment(root: &Path) -> Result<Environment> {
    let path = root.join(ENV_FILE);
    let text = FileCache::default().read(&path).map_err(|error| error.at(Location::new(ENV_FILE, None)));
    match text.and_then(|text| dotenv::parse(ENV_FILE, &text)) {
        Ok(variables) => Ok(Environment { unrestricted: Arc::new(variables), ..Environment::default() }),
        Err(error) if may_name_database(&path) => Err(error),
        Err(_) => Ok(Environment::default()),
    }
}

fn may_name_database(path: &Path) -> bool {
    match std::fs::read(path) {
        // UTF-16 has a NUL beside each letter.
        Ok(bytes) => String::from_utf8_lossy(&bytes).replace('\0', "").contains(DATABASE_URL_VARIABLE),
        Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
    }
}
