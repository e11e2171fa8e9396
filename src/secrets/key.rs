//! Encryption with AES-256-GCM, under a key that is stored outside the hub's folder.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, io};

use aes_gcm::aead::{Aead, Generate, KeyInit};
use aes_gcm::{Aes256Gcm, Nonce};
use hmac::{Hmac, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::clock;
use crate::error::{Context, Error, Result};

pub const KEY_VARIABLE: &str = "HUBRUN_KEY";
pub const NEW_KEY_VARIABLE: &str = "HUBRUN_NEW_KEY";
const MIN_KEY_LENGTH: usize = 16;
/// The first byte of encrypted data. The nonce and the ciphertext follow it.
const FORMAT_VERSION: u8 = 1;
const NONCE_BYTES: usize = 12;

/// The key from `HUBRUN_KEY`, or else from a file in the user's configuration folder. It is read on first use.
#[derive(Default)]
pub struct EncryptionKey(OnceLock<DerivedKeys>);

struct DerivedKeys {
    cipher: Aes256Gcm,
    mac: MacKey,
}

/// The key of HMAC-SHA256. Unlike with a plain hash, nobody can test guesses against a MAC without it.
#[derive(Clone, Copy)]
pub struct MacKey(pub [u8; 32]);

impl MacKey {
    /// Returns the MAC of `text`, in hex.
    pub fn mac(&self, text: &str) -> String {
        let mut mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        mac.update(text.as_bytes());
        hex::encode(mac.finalize().into_bytes())
    }
}

/// What to do if there is no key file yet. A new key is of no use for decrypting.
#[derive(PartialEq)]
enum IfMissing {
    Create,
    Fail,
}

impl DerivedKeys {
    fn from_passphrase(passphrase: &str) -> Self {
        let mac_key = Sha256::new().chain_update("hubrun mac\0").chain_update(passphrase).finalize();
        Self { cipher: Aes256Gcm::new(&Sha256::digest(passphrase)), mac: MacKey(mac_key.into()) }
    }
}

impl EncryptionKey {
    /// Returns a random key that is never stored.
    pub fn temporary() -> Self {
        Self(DerivedKeys::from_passphrase(&clock::random_hex(32)).into())
    }

    /// Returns the key that is the value of `variable`.
    pub fn parse(variable: &str, passphrase: &str) -> Result<Self> {
        Ok(Self(DerivedKeys::from_passphrase(check_length(variable, passphrase)?).into()))
    }

    /// Returns the path of the key file.
    pub fn file() -> Option<PathBuf> {
        Some(dirs::config_dir()?.join("hubrun").join("key"))
    }

    /// Encrypts `plaintext`, creating the key file if there is no key yet.
    pub fn encrypt(&self, plaintext: &[u8]) -> Result<Vec<u8>> {
        let nonce = Nonce::generate();
        let cipher = &self.load(IfMissing::Create)?.cipher;
        let ciphertext = cipher.encrypt(&nonce, plaintext).map_err(|_| Error::failed("too much to encrypt"))?;
        Ok([&[FORMAT_VERSION], &nonce[..], &ciphertext].concat())
    }

    /// Decrypts what [`Self::encrypt`] returned.
    pub fn decrypt(&self, encrypted: &[u8]) -> Result<Vec<u8>> {
        let cipher = &self.load(IfMissing::Fail)?.cipher;
        let decrypt = || {
            let payload = encrypted.strip_prefix(&[FORMAT_VERSION])?;
            let (nonce, ciphertext) = payload.split_first_chunk::<NONCE_BYTES>()?;
            cipher.decrypt(&Nonce::from(*nonce), ciphertext).ok()
        };
        decrypt().ok_or_else(|| wrong_key_error("the key is not the one that this hub's secrets were stored with"))
    }

    pub fn encrypt_json(&self, value: &impl Serialize) -> Result<Vec<u8>> {
        self.encrypt(&serde_json::to_vec(value).context(|| "cannot store this value")?)
    }

    pub fn decrypt_json<T: DeserializeOwned>(&self, encrypted: &[u8]) -> Result<T> {
        serde_json::from_slice(&self.decrypt(encrypted)?).map_err(|_| Error::failed("a stored value is damaged"))
    }

    pub fn mac_key(&self) -> Result<MacKey> {
        Ok(self.load(IfMissing::Create)?.mac)
    }

    fn load(&self, if_missing: IfMissing) -> Result<&DerivedKeys> {
        if let Some(keys) = self.0.get() {
            return Ok(keys);
        }
        let passphrase = match env::var(KEY_VARIABLE) {
            Ok(passphrase) if !passphrase.is_empty() => passphrase,
            _ => read_key_file(if_missing)?,
        };
        let passphrase = check_length(&format!("{KEY_VARIABLE} or the key file"), &passphrase)?;
        Ok(self.0.get_or_init(|| DerivedKeys::from_passphrase(passphrase)))
    }
}

/// Returns the passphrase without white space around it.
fn check_length<'a>(place: &str, passphrase: &'a str) -> Result<&'a str> {
    let passphrase = passphrase.trim();
    if passphrase.len() < MIN_KEY_LENGTH {
        let message = format!("the key in {place} has under {MIN_KEY_LENGTH} characters");
        return Err(Error::failed(message).hint("make one with `openssl rand -hex 32`"));
    }
    Ok(passphrase)
}

fn wrong_key_error(message: &str) -> Error {
    let file = EncryptionKey::file().unwrap_or_default();
    Error::failed(message)
        .hint(format!("set {KEY_VARIABLE} to that key, or put it back in {}; nothing was changed", file.display()))
}

fn read_key_file(if_missing: IfMissing) -> Result<String> {
    let file = EncryptionKey::file()
        .ok_or_else(|| Error::failed("there is no home folder for a key").hint(format!("set {KEY_VARIABLE}")))?;
    if !file.exists() {
        if if_missing == IfMissing::Fail {
            return Err(wrong_key_error("the key that this hub's secrets were stored with is missing"));
        }
        create_key_file(&file)
            .context(|| format!("cannot make the key file {} (or set {KEY_VARIABLE})", file.display()))?;
    }
    fs::read_to_string(&file).context(|| format!("cannot read the key file {}", file.display()))
}

/// If two processes race here, one creates the key and both use it.
fn create_key_file(file: &Path) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut temporary_file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(temporary_file, "{}", clock::random_hex(32))?;
    temporary_file.as_file().sync_all()?;
    match temporary_file.persist_noclobber(file) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
