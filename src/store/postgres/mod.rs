//! PostgreSQL, which any number of replicas share.

mod errors;
mod tls;
mod url;
