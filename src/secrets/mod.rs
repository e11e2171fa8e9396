//! Keeping secrets out of text that is displayed or recorded, and encrypting those that must be stored.
//!
//! - [`Secrets`] is a set of secret values. It finds them in text, also when they are encoded.
//! - [`Mask`] combines the sets that apply to one request, and replaces their values with `[secret]`.
//! - [`EncryptionKey`] encrypts the secrets that the database stores.

mod encodings;
mod heuristics;
mod key;
mod mask;
mod set;

pub use heuristics::{has_secret_name, has_url_credentials, is_plain_setting, url_password};
pub use key::{EncryptionKey, KEY_VARIABLE, MacKey, NEW_KEY_VARIABLE};
pub use mask::{Mask, StoredSecrets};
pub use set::Secrets;
