//! OAuth 2.1 for remote servers, on behalf of the hub or of one person.
//!
//! - [`PendingAuthorization`] waits for the provider's callback. The console drives one itself, and
//!   [`sign_in`] drives one from a terminal.
//! - [`access_token`] returns the stored token for a connection, and refreshes it when needed.
//! - [`save_challenge`] records what a server demanded when it rejected a request.

mod authorize;
mod manager;
mod storage;
mod token;

pub use authorize::{PendingAuthorization, sign_in};
pub(super) use token::{access_token, save_challenge, sign_in_hint};
