//! The hub as a client of an OpenID Connect provider.
//!
//! - [`Provider`] begins the authorization code flow, and ends it with an `Identity`.
//! - `claims` reads an address and groups from what the provider says, which differs between providers.

mod claims;
mod provider;

pub use provider::{Provider, SignInSecret};
