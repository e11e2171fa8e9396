//! Limits how many calls use the browser at once, and how many wait for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::{Context, Error, Result};

pub struct ConcurrencyLimiter {
    permits: Arc<Semaphore>,
    max_concurrent: usize,
    max_queued: usize,
    queued: AtomicUsize,
}

impl ConcurrencyLimiter {
    pub fn new(max_concurrent: usize, max_queued: usize) -> Self {
        let permits = Arc::new(Semaphore::new(max_concurrent.min(Semaphore::MAX_PERMITS)));
        Self { permits, max_concurrent, max_queued, queued: AtomicUsize::new(0) }
    }

    /// Waits for a permit. Fails at once if the queue is full.
    pub async fn acquire(&self) -> Result<OwnedSemaphorePermit> {
        if let Ok(permit) = self.permits.clone().try_acquire_owned() {
            return Ok(permit);
        }
        let calls_ahead = self.queued.fetch_add(1, Ordering::Relaxed);
        let _leave_queue = DecrementOnDrop(&self.queued);
        if calls_ahead >= self.max_queued {
            return Err(Error::failed("the browser is busy; try again")
                .hint("to allow more, raise the hub's `browser.concurrent` or `browser.queued`"));
        }
        self.permits.clone().acquire_owned().await.context(|| "the browser has closed")
    }

    pub fn is_in_use(&self) -> bool {
        self.permits.available_permits() < self.max_concurrent
    }
}

/// Corrects the queue's length even if the waiting call is cancelled.
struct DecrementOnDrop<'a>(&'a AtomicUsize);

impl Drop for DecrementOnDrop<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
