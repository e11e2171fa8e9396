//! Trying a hub out: its evals, with a real model.

pub mod eval;
