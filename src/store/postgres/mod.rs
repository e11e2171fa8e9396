//! PostgreSQL, which any number of replicas share.

mod errors;
mod migrations;
mod pool;
mod session;
mod tls;
mod url;
mod values;
