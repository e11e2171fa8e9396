//! Trying a hub out: its own tests, its evals, and a look at what it needs.

mod desk;
pub mod doctor;
pub mod eval;
pub mod tests;
