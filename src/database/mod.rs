//! A company's PostgreSQL databases, as `database` declares them. The hub's own state is in `store`.
//!
//! A database is a definition like a tool, and `ctx.sql` calls it through the gate. That gives it scopes, guards and
//! audit rows.
//!
//! - [`Database`] is its handler, and [`SqlRequest`] the arguments of one call.
//! - [`Pools`] shares connections among the versions of a declaration.
//! - [`transaction`] runs each call in a transaction of its own, and then resets the session.
//! - [`statement`] refuses what would end that transaction, and [`parameters`] and [`columns`] convert values.

mod cancel;
mod columns;
mod handler;
mod parameters;
mod pools;
mod request;
mod statement;
mod transaction;

pub use handler::Database;
pub use pools::Pools;
pub use request::{SqlMethod, SqlRequest, Statement};
