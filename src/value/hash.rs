//! Hashing for ids, versions and fingerprints.

use sha2::{Digest, Sha256};

/// Returns the SHA-256 of the parts, in hex. Lengths are hashed too, so `["ab", "c"]` differs from `["a", "bc"]`.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex::encode(hash.finalize())
}
