//! `hubrun test`: a hub's own tests, each in a temporary copy of the hub.

mod desk;
pub mod runner;
