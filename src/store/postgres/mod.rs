//! PostgreSQL, which any number of replicas share.

mod errors;
mod pool;
mod session;
mod tls;
mod url;
mod values;
