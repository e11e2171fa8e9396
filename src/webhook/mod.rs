//! Webhook deliveries: checking who sent one, and reading its event.
//!
//! - [`Delivery`] is the request as it arrived, and [`Received`] is what it asks for.
//! - `signature` checks each sender's signature, and makes one for `hubrun test`.

mod delivery;
mod event;
mod signature;

pub use delivery::Delivery;
pub use event::{Received, Sender, WebhookEvent};
pub use signature::{check_signature, sign, signature_header};
