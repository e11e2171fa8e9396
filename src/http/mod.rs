//! The HTTP requests that a call makes, for `ctx.http` and for the operations of an OpenAPI connector.
//!
//! - [`HttpRequest`] is one request with its body in memory, so that it can be sent again.
//! - [`Exchange`] sends it, with redirects, retries and an access token. Its [`Reach`] says where it may go.
//! - [`HttpReply`] is the decompressed response, and reads its body as text or JSON.
//! - [`client_credentials`] gets and caches OAuth access tokens.

mod client_credentials;
mod exchange;
mod fakes;
mod multipart;
mod reply;
mod request;

pub use exchange::{Exchange, Reach};
pub use multipart::FormPart;
pub use reply::HttpReply;
pub use request::{HttpRequest, PERCENT_ENCODED};
