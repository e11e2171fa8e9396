//! The host table: every function that scripts can call, written once. Both languages bind it in a loop,
//! and the editor stubs and the reference are made from it.

mod agents;
mod browser;
mod config_files;
mod content;
mod context;
mod csv;
mod encoding;
mod exec;
mod external;
mod fakes;
mod file_search;
mod files;
mod html;
mod http;
mod http_request;
mod job;
mod memory;
mod paths;
mod sandbox;
mod semver;
mod shell;
mod signature;
mod sql;
mod store;
mod stubs;
mod table;
mod text;
mod time;

use std::sync::{Arc, LazyLock};

pub use external::External;
pub use stubs::{lua_stubs, rhai_definitions};
pub use table::{Body, Function, Pure, Table};

use crate::access::Permissions;
use crate::budget::Budget;
use crate::domain::{Call, Job, StepFunction};
use crate::embeddings::Embeddings;
use crate::store::{Documents, Store};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for register in [
        context::register,
        agents::register,
        browser::register,
        http::register,
        exec::register,
        shell::register,
        files::register,
        file_search::register,
        sql::register,
        store::register,
        memory::register,
        job::register,
        content::register,
        encoding::register,
        config_files::register,
        semver::register,
        text::register,
        html::register,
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
    documents: Documents,
    embeddings: Embeddings,
}

impl Services {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, documents: Documents::default(), embeddings: Embeddings::default() }
    }
}

/// What a script's `ctx` stands for.
#[derive(Clone)]
pub struct Ctx {
    pub call: Arc<Call>,
    pub services: Arc<Services>,
    /// A model wrote the script, so it may do nothing but call tools.
    pub is_from_model: bool,
}

impl Ctx {
    fn permissions(&self) -> Permissions<'_> {
        let context = &self.call.context;
        Permissions::new(&context.caller, &context.hub.settings().restricted_surfaces, &*self.services.store)
    }

    fn budget(&self) -> Budget<'static> {
        Budget::new(self.call.context.hub.limits().memory)
    }
}

/// What a flow's `job` stands for, with the functions among the arguments of one use of it.
pub struct JobUse {
    pub job: Arc<dyn Job>,
    pub functions: Vec<Arc<dyn StepFunction>>,
}
