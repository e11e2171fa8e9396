//! A hub's fork servers. Each starts when it is first needed.

use std::sync::Arc;

use parking_lot::Mutex;

use super::fork_server::ForkServer;
use super::setup::PythonSetup;
use crate::error::{Error, Result};
use crate::secrets::{Mask, Secrets};

pub struct Python {
    secrets: Arc<Secrets>,
    /// Under `hubrun test`, Python tools are faked and only their descriptions are needed.
    pub(super) is_test: bool,
    /// This is `None` in a hub without Python tools, and after the hub has closed.
    current: Mutex<Option<Servers>>,
}

struct Servers {
    setup: Arc<PythonSetup>,
    unrestricted: Option<Arc<ForkServer>>,
    restricted: Option<Arc<ForkServer>>,
}

impl Python {
    pub fn new(secrets: Arc<Secrets>, is_test: bool) -> Self {
        Self { secrets, is_test, current: Mutex::default() }
    }

    pub fn is_configured(&self) -> bool {
        self.current.lock().is_some()
    }

    /// Applies `setup` to all later calls, and returns whether it differs from the last. Calls in progress finish on
    /// their old server.
    pub fn configure(&self, setup: PythonSetup) -> bool {
        let mut current = self.current.lock();
        if current.as_ref().is_some_and(|servers| *servers.setup == setup) {
            return false;
        }
        for secret in setup.secrets() {
            self.secrets.add(secret);
        }
        *current = Some(Servers { setup: Arc::new(setup), unrestricted: None, restricted: None });
        true
    }

    pub fn close(&self) {
        self.current.lock().take();
    }

    /// Whether `server` is one that new workers would come from.
    pub(super) fn is_current(&self, server: &ForkServer) -> bool {
        self.current.lock().as_ref().is_some_and(|servers| Arc::ptr_eq(&servers.setup, &server.setup))
    }

    /// Starts the server if it is not running, which reads folders. Call this on a worker thread.
    pub(super) fn server(&self, is_restricted: bool) -> Result<Arc<ForkServer>> {
        let closed = || Error::failed("the hub is closed");
        let setup = {
            let mut current = self.current.lock();
            let servers = current.as_mut().ok_or_else(closed)?;
            if let Some(server) = servers.running(is_restricted) {
                return Ok(server);
            }
            servers.setup.clone()
        };
        // The lock is not held meanwhile, because every call takes it.
        let started = Arc::new(ForkServer::start(setup, is_restricted, Mask::new(self.secrets.clone(), None))?);
        let mut current = self.current.lock();
        let servers = current.as_mut().ok_or_else(closed)?;
        if !Arc::ptr_eq(&servers.setup, &started.setup) {
            return Ok(started);
        }
        let server = servers.running(is_restricted).unwrap_or(started);
        *servers.slot(is_restricted) = Some(server.clone());
        Ok(server)
    }
}

impl Servers {
    fn slot(&mut self, is_restricted: bool) -> &mut Option<Arc<ForkServer>> {
        if is_restricted { &mut self.restricted } else { &mut self.unrestricted }
    }

    fn running(&mut self, is_restricted: bool) -> Option<Arc<ForkServer>> {
        self.slot(is_restricted).clone().filter(|server| server.is_running())
    }
}
