//! The host table: every function that scripts can call, written once. Both languages bind it in a loop,
//! and the editor stubs and the reference are made from it.

mod content;
mod context;
mod csv;
mod encoding;
mod exec;
mod external;
mod files;
mod http;
mod job;
#[cfg(test)]
mod reference;
mod sql;
mod store;
mod table;
mod text;
mod time;

use std::sync::{Arc, LazyLock, OnceLock};

pub use external::External;
pub use table::{Body, Function, Table};

use crate::domain::{Call, Closure, Job};
use crate::store::Store;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for register in [
        context::register,
        http::register,
        exec::register,
        files::register,
        sql::register,
        store::register,
        job::register,
        content::register,
        encoding::register,
        text::register,
        time::register,
        csv::register,
    ] {
        register(&mut table);
    }
    table
});

/// What host functions need that outlives any version of the hub.
pub struct Services {
    store: Arc<Store>,
    http: OnceLock<reqwest::Client>,
}

impl Services {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, http: OnceLock::new() }
    }
}

/// What a script's `ctx` stands for.
#[derive(Clone)]
pub struct Ctx {
    pub call: Arc<Call>,
    pub services: Arc<Services>,
}

/// What a flow's `job` stands for, with the functions among the arguments of one use of it.
pub struct JobUse {
    pub job: Arc<dyn Job>,
    pub functions: Vec<Arc<dyn Closure>>,
}
