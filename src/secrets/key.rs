//! AES-256-GCM under a key that lives outside the hub's folder.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, io};

use aes_gcm::aead::{Aead, Generate, KeyInit};
use aes_gcm::{Aes256Gcm, Nonce};
use hmac::{Hmac, Mac};
use sha2::{Digest, Sha256};

use crate::clock;
use crate::error::{Context, Error, Result};

const VARIABLE: &str = "HUBRUN_KEY";
const SHORTEST: usize = 16;
/// The first byte of what is sealed. The nonce and the ciphertext follow it.
const FORMAT: u8 = 1;
const NONCE_BYTES: usize = 12;

/// `HUBRUN_KEY`, or else a file in the user's configuration folder. It is read on first use.
#[derive(Default)]
pub struct Key(OnceLock<Derived>);

struct Derived {
    cipher: Aes256Gcm,
    mac: Hmac<Sha256>,
}

impl Derived {
    fn from(phrase: &str) -> Self {
        let for_mac = Sha256::new().chain_update("hubrun mac\0").chain_update(phrase).finalize();
        let mac = Hmac::new_from_slice(&for_mac).expect("HMAC takes a key of any length");
        Self { cipher: Aes256Gcm::new(&Sha256::digest(phrase)), mac }
    }
}

impl Key {
    /// One that is kept nowhere.
    pub fn temporary() -> Self {
        Self(Derived::from(&clock::random_hex(32)).into())
    }

    pub fn file() -> Option<PathBuf> {
        Some(dirs::config_dir()?.join("hubrun").join("key"))
    }

    pub fn seal(&self, plain: &[u8]) -> Result<Vec<u8>> {
        let nonce = Nonce::generate();
        let sealed =
            self.derived(true)?.cipher.encrypt(&nonce, plain).map_err(|_| Error::failed("too much to encrypt"))?;
        Ok([&[FORMAT], &nonce[..], &sealed].concat())
    }

    pub fn open(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        let cipher = &self.derived(false)?.cipher;
        let decrypt = || {
            let (nonce, body) = sealed.strip_prefix(&[FORMAT])?.split_first_chunk::<NONCE_BYTES>()?;
            cipher.decrypt(&Nonce::from(*nonce), body).ok()
        };
        decrypt().ok_or_else(|| wrong_key("the key is not the one that this hub's secrets were stored with"))
    }

    /// HMAC-SHA256, in hex: a hash that nobody without the key can test guesses against.
    pub fn mac(&self, text: &str) -> Result<String> {
        Ok(hex::encode(self.derived(true)?.mac.clone().chain_update(text).finalize().into_bytes()))
    }

    fn derived(&self, create: bool) -> Result<&Derived> {
        if let Some(derived) = self.0.get() {
            return Ok(derived);
        }
        let phrase = match env::var(VARIABLE) {
            Ok(phrase) if !phrase.is_empty() => phrase,
            _ => read_file(create)?,
        };
        if phrase.trim().len() < SHORTEST {
            return Err(Error::failed(format!(
                "the key in {VARIABLE} or the key file has under {SHORTEST} characters"
            ))
            .hint("make one with `openssl rand -hex 32`"));
        }
        Ok(self.0.get_or_init(|| Derived::from(phrase.trim())))
    }
}

fn wrong_key(cause: &str) -> Error {
    let file = Key::file().unwrap_or_default();
    Error::failed(cause)
        .hint(format!("set {VARIABLE} to that key, or put it back in {}; nothing was changed", file.display()))
}

fn read_file(create: bool) -> Result<String> {
    let file = Key::file()
        .ok_or_else(|| Error::failed("there is no home folder for a key").hint(format!("set {VARIABLE}")))?;
    if !file.exists() {
        if !create {
            return Err(wrong_key("the key that this hub's secrets were stored with is missing"));
        }
        create_file(&file).context(|| format!("cannot make the key file {} (or set {VARIABLE})", file.display()))?;
    }
    fs::read_to_string(&file).context(|| format!("cannot read the key file {}", file.display()))
}

/// Of two processes that race here, one makes the key and both use it.
fn create_file(file: &Path) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", clock::random_hex(32))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(file) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
