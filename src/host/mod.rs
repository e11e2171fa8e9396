//! Host functions: everything that hubrun provides to scripts, such as `ctx.http.get` or `json.decode`.
//!
//! Each function is written once, in typed Rust. Lua and Rhai both bind [`TABLE`] in a loop, and the editor stubs and
//! `docs/reference.md` are generated from it.
//!
//! - [`Table`] lists every [`HostFunction`], with its signature, its help and its [`HostFunctionBody`].
//! - [`Ctx`] is the Rust side of a script's `ctx`, and [`JobCall`] is that of one call to a flow's `job`.
//! - [`Services`] is the state that host functions share across reloads.
//! - [`ExternalToolHandler`] runs an external tool. It is here because it shares its sandbox with `ctx.shell`.
//!
//! # Adding a function
//!
//! Add it to `register` in the file for its group, or list a new file's `register` in [`TABLE`]. The Rust function
//! takes the script's arguments as one tuple. Choose the method of [`Table`] by what the function does:
//!
//! | Method | Use it for a function that | Example |
//! |---|---|---|
//! | [`Table::pure`] | needs only its arguments, and returns at most a few times their size | `text.trim` |
//! | [`Table::budgeted`] | needs only its arguments, but could allocate far more than their size | `json.decode` |
//! | [`Table::volatile`] | needs no `ctx`, but reads the clock or uses random numbers | `jwt.verify` |
//! | [`Table::read_only`] | needs `ctx`, changes nothing and reaches nothing outside the hub | `ctx.store.get` |
//! | [`Table::effect`] | changes something, or reaches outside the hub, even only to read | `ctx.http.get` |
//! | [`Table::nested`] | calls a tool or an agent through the gate | `ctx.invoke` |
//! | [`Table::job`] | belongs to a flow's `job`, and so uses the journal | `job.step` |
//!
//! If in doubt between `read_only` and `effect`, use `effect`. Dry runs, deferred approvals, the run's lease and a
//! test's fakes apply only to effects.
//!
//! `docs/architecture.md` has the remaining steps: the generated files and the tests.

mod agents;
mod attachment;
mod browser;
mod config_files;
mod content;
mod context;
mod csv;
mod email;
mod encoding;
mod exec;
mod external;
mod fakes;
mod file_rows;
mod file_search;
mod files;
mod html;
mod html_depth;
mod http;
mod job;
mod jwt;
mod memory;
mod number;
mod paths;
mod sandbox;
mod semver;
mod shell;
mod signal;
mod signature;
mod smtp;
mod sql;
mod sqlite;
mod store;
mod stubs;
mod table;
mod text;
mod time;
mod xml;

use std::sync::{Arc, LazyLock};

pub use external::ExternalToolHandler;
pub use smtp::SmtpServer;
pub use stubs::{lua_stubs, rhai_definitions};
pub use table::{HostFunction, HostFunctionBody, PureFunction, Table};

use crate::access::Permissions;
use crate::budget::Budget;
use crate::database::Pools;
use crate::domain::{Call, Job, StepFunction};
use crate::embeddings::Embeddings;
use crate::python::Python;
use crate::store::{DocumentIndex, Store};

/// Every host function. The generated files list them in this order.
pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for register in [
        context::register,
        signal::register,
        agents::register,
        browser::register,
        http::register,
        attachment::register,
        email::register,
        exec::register,
        shell::register,
        files::register,
        file_rows::register,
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
        number::register,
        html::register,
        time::register,
        csv::register,
        xml::register,
        jwt::register,
    ] {
        register(&mut table);
    }
    table
});

/// State that host functions and handlers need, and that outlives a reload.
pub struct Services {
    store: Arc<Store>,
    documents: DocumentIndex,
    embeddings: Embeddings,
    pub python: Arc<Python>,
    pub databases: Pools,
}

impl Services {
    pub fn new(store: Arc<Store>, python: Python) -> Self {
        Self {
            store,
            documents: DocumentIndex::default(),
            embeddings: Embeddings::default(),
            python: Arc::new(python),
            databases: Pools::default(),
        }
    }
}

/// The Rust side of a script's `ctx`.
#[derive(Clone)]
pub struct Ctx {
    pub call: Arc<Call>,
    pub services: Arc<Services>,
    /// True if a model wrote the script, which may then do nothing but call tools.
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

/// One call to a method of a flow's `job`.
pub struct JobCall {
    pub job: Arc<dyn Job>,
    /// The script functions that were passed. The JSON arguments refer to them by index.
    pub functions: Vec<Arc<dyn StepFunction>>,
}
