//! One version of one file of tools, and the workers that have loaded it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fork_server::ForkServer;
use super::protocol::{ModuleSources, Request, Response, ToolDescription};
use super::runtime::Python;
use super::worker::{Worker, ended_error};
use crate::domain::{Limits, Output};
use crate::error::Result;
use crate::process::workers;
use crate::value::{json, marker};

/// All but one of a file's workers exit when they have been idle for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Each test opens its own hub, and would otherwise wait for the SDK's import. The key is a file's version.
static DESCRIPTIONS_FOR_TESTS: Mutex<BTreeMap<String, Vec<ToolDescription>>> = Mutex::new(BTreeMap::new());

pub struct PythonModule {
    python: Arc<Python>,
    sources: ModuleSources,
    is_restricted: bool,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    /// The last one is used next, so that calls in sequence see the same module state.
    idle: Vec<(Worker, Instant)>,
    is_shrinking: bool,
}

impl PythonModule {
    pub fn new(python: Arc<Python>, sources: ModuleSources, is_restricted: bool) -> Arc<Self> {
        Arc::new(Self { python, sources, is_restricted, pool: Mutex::default() })
    }

    /// Imports the file and returns its tools. The worker stays for the first call. Call this on a worker thread.
    pub fn load(self: &Arc<Self>, version: &str) -> Result<Vec<ToolDescription>> {
        if self.python.is_test
            && let Some(tools) = DESCRIPTIONS_FOR_TESTS.lock().get(version)
        {
            return Ok(tools.clone());
        }
        let (worker, tools) = Worker::start(&self.python.server(self.is_restricted)?, &self.sources)?;
        self.release(worker);
        if self.python.is_test {
            DESCRIPTIONS_FOR_TESTS.lock().insert(version.to_owned(), tools.clone());
        }
        Ok(tools)
    }

    /// Dropping the future kills the worker.
    pub(super) async fn request(self: &Arc<Self>, request: &Request<'_>, limits: &Limits) -> Result<Output> {
        let (response, server) = self.exchange(&request.to_line()?, limits).await?;
        match response {
            Response::Value(value) => Ok(Output { value, ..Output::default() }),
            Response::Content(blocks) => Ok(json!({ marker::CONTENT: blocks }).into()),
            Response::Failure(failure) => Err(failure.into_error(&server.setup)),
        }
    }

    /// Sends a request to an idle worker, or else to a new one. Its server must be kept until it has answered.
    async fn exchange(self: &Arc<Self>, line: &[u8], limits: &Limits) -> Result<(Response, Arc<ForkServer>)> {
        while let Some(mut worker) = self.take_idle() {
            if let Some(server) = worker.server.upgrade()
                && self.python.is_current(&server)
                && worker.send(line).await.is_ok()
                && let Some(response) = worker.receive(limits).await?
            {
                self.release(worker);
                return Ok((response, server));
            }
        }
        let module = self.clone();
        let started = workers::run(move || {
            let server = module.python.server(module.is_restricted)?;
            Ok((Worker::start(&server, &module.sources)?.0, server))
        });
        let (mut worker, server) = started.await?;
        worker.send(line).await?;
        let response = worker.receive(limits).await?.ok_or_else(ended_error)?;
        self.release(worker);
        Ok((response, server))
    }

    fn take_idle(&self) -> Option<Worker> {
        self.pool.lock().idle.pop().map(|(worker, _)| worker)
    }

    fn release(self: &Arc<Self>, worker: Worker) {
        let mut pool = self.pool.lock();
        pool.idle.push((worker, Instant::now()));
        if pool.idle.len() > 1 && !pool.is_shrinking {
            pool.is_shrinking = true;
            tokio::spawn(shrink_pool(Arc::downgrade(self)));
        }
    }
}

async fn shrink_pool(module: Weak<PythonModule>) {
    loop {
        tokio::time::sleep(IDLE_TIMEOUT).await;
        let Some(module) = module.upgrade() else { return };
        let mut pool = module.pool.lock();
        let last = pool.idle.pop();
        pool.idle.retain(|(_, idle_since)| idle_since.elapsed() < IDLE_TIMEOUT);
        pool.idle.extend(last);
        if pool.idle.len() <= 1 {
            pool.is_shrinking = false;
            return;
        }
    }
}
