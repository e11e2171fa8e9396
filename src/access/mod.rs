//! Authorization: who may call, see or decide what. Every such rule is in this module.
//!
//! - [`Permissions`] is what one caller has been granted. It answers who is an admin, who may see a run, an approval
//!   or a connector, and who may decide an approval.
//! - [`Policy`] adds the catalog, and answers whether the caller may call a definition.
//! - [`Refusal`] is a denied call, with how much the caller may be told.
//! - [`Grants`] is where granted permissions are read from. Nothing else here does I/O.

mod allowlists;
mod permissions;
mod policy;

pub use permissions::{ADMIN, Grants, Permissions, SameGrants};
pub use policy::{Policy, Refusal};
