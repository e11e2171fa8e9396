//! Keeping secrets out of what is shown, and encrypting what must be stored.

mod key;
mod mask;

pub use key::Key;
pub use mask::{Mask, Secrets};
