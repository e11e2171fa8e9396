//! Keeping secrets out of what is shown, and encrypting what must be stored.

mod find;
mod key;
mod mask;

pub use find::Secrets;
pub use key::Key;
pub use mask::Mask;
