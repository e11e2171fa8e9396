//! The thread pool that scripts run on, separate from the I/O threads.
//!
//! One worker takes quick calls one after another, which costs far fewer wake-ups than a thread for each call.
//! More workers join when it waits for the host, or when a monitor thread sees that the queue has stalled. So a busy
//! or waiting script never blocks another.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::memory::ADDRESS_SPACE_LIMIT;
use crate::error::{Error, Result};

/// This only reserves address space. Rhai recurses to copy or drop a value, which can nest as deep as memory allows.
const LARGE_STACK_BYTES: usize = 1 << 30;
/// This is used if the address space is limited, or the system refuses the large stack.
const SMALL_STACK_BYTES: usize = 16 << 20;
const WORKER_IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const MONITOR_INTERVAL: Duration = Duration::from_millis(2);
/// The monitor thread exits after this many intervals in a row without any work.
const MAX_MONITOR_IDLE_INTERVALS: u32 = 100;

type QueuedJob = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct WorkerPool {
    queue: VecDeque<QueuedJob>,
    /// The most recently idle worker is woken first, so that surplus workers time out and exit.
    idle_workers: Vec<Arc<WakeSignal>>,
    /// The number of workers that are neither idle nor waiting for the host.
    active_count: usize,
    thread_count: usize,
    jobs_started: u64,
    has_monitor: bool,
}

static POOL: LazyLock<Mutex<WorkerPool>> = LazyLock::new(Mutex::default);
static CORE_COUNT: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

thread_local! {
    /// The size of this thread's stack, if it is a worker.
    static STACK_BYTES: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn is_worker() -> bool {
    STACK_BYTES.get().is_some()
}

pub fn stack_bytes() -> usize {
    STACK_BYTES.get().unwrap_or(SMALL_STACK_BYTES)
}

/// Starts `work` on a worker. It runs to its end even if the returned future is dropped.
pub fn run<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> impl Future<Output = Result<T>> {
    let (sender, receiver) = oneshot::channel();
    let runtime = Handle::try_current().ok();
    let mut pool = POOL.lock();
    pool.queue.push_back(Box::new(move || {
        let _entered = runtime.as_ref().map(Handle::enter);
        _ = sender.send(work());
    }));
    pool.ensure_progress();
    async { receiver.await.unwrap_or_else(|_| Err(Error::failed("the script's thread ended without an answer"))) }
}

/// Blocks until `future` is ready. A worker lets another take its place meanwhile.
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    let signal = Arc::new(WakeSignal::default());
    let waker = Waker::from(signal.clone());
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return value;
        }
        // Only a worker counts as active, so any other thread leaves the count as it is.
        let worker_count = usize::from(is_worker());
        let mut pool = POOL.lock();
        pool.active_count -= worker_count;
        pool.ensure_progress();
        drop(pool);
        signal.wait(Duration::MAX);
        POOL.lock().active_count += worker_count;
    }
}

impl WorkerPool {
    /// If jobs are queued, makes sure that a worker is active and that the monitor is running.
    fn ensure_progress(&mut self) {
        if self.queue.is_empty() {
            return;
        }
        if self.active_count == 0 {
            self.add_worker();
        }
        if !self.has_monitor {
            self.has_monitor = thread::Builder::new().name("script-watch".into()).spawn(monitor_loop).is_ok();
        }
    }

    /// If no thread can be spawned now, the monitor tries again later.
    fn add_worker(&mut self) {
        if let Some(worker) = self.idle_workers.pop() {
            worker.wake();
            self.active_count += 1;
        } else if self.spawn_thread() {
            self.active_count += 1;
        }
    }

    /// Returns whether a thread was spawned.
    fn spawn_thread(&mut self) -> bool {
        for &stack_bytes in self.stack_sizes_to_try() {
            let builder = thread::Builder::new().name("script".into()).stack_size(stack_bytes);
            if builder.spawn(move || worker_loop(stack_bytes)).is_ok() {
                self.thread_count += 1;
                return true;
            }
        }
        false
    }

    /// Stacks take at most half of a limited address space, since running out of the rest would end the process.
    fn stack_sizes_to_try(&self) -> &'static [usize] {
        match *ADDRESS_SPACE_LIMIT {
            None => &[LARGE_STACK_BYTES, SMALL_STACK_BYTES],
            Some(limit) if (self.thread_count * SMALL_STACK_BYTES) as u64 <= limit / 2 => &[SMALL_STACK_BYTES],
            Some(_) => &[],
        }
    }
}

fn worker_loop(stack_bytes: usize) {
    STACK_BYTES.set(Some(stack_bytes));
    let signal = Arc::new(WakeSignal::default());
    loop {
        let mut pool = POOL.lock();
        if let Some(job) = pool.queue.pop_front() {
            pool.jobs_started += 1;
            drop(pool);
            _ = catch_unwind(AssertUnwindSafe(job));
            continue;
        }
        pool.active_count -= 1;
        pool.idle_workers.push(signal.clone());
        drop(pool);
        while !signal.wait(WORKER_IDLE_TIMEOUT) {
            let mut pool = POOL.lock();
            // A worker that is no longer listed was woken just as it timed out, and must not exit.
            if let Some(position) = pool.idle_workers.iter().position(|worker| Arc::ptr_eq(worker, &signal)) {
                pool.idle_workers.remove(position);
                pool.thread_count -= 1;
                return;
            }
        }
    }
}

/// Adds workers while jobs wait, and exits once there has been no work for a while.
fn monitor_loop() {
    let mut last_jobs_started = 0;
    let mut last_queue_length: usize = 0;
    let mut idle_intervals = 0;
    loop {
        thread::sleep(MONITOR_INTERVAL);
        let mut pool = POOL.lock();
        let newly_started = (pool.jobs_started - last_jobs_started) as usize;
        let still_queued = last_queue_length.saturating_sub(newly_started);
        // A stalled queue doubles the active workers. One that is moving gets at most a worker for each core.
        let is_stalled = newly_started <= 1;
        let max_new_workers =
            if is_stalled { pool.active_count.max(1) } else { CORE_COUNT.saturating_sub(pool.active_count) };
        for _ in 0..still_queued.min(max_new_workers) {
            pool.add_worker();
        }
        last_jobs_started = pool.jobs_started;
        last_queue_length = pool.queue.len();
        if newly_started == 0 && last_queue_length == 0 {
            idle_intervals += 1;
        } else {
            idle_intervals = 0;
        }
        if idle_intervals > MAX_MONITOR_IDLE_INTERVALS {
            pool.has_monitor = false;
            return;
        }
    }
}

/// Wakes one blocked thread. A signal that is sent before the thread waits is not lost.
#[derive(Default)]
struct WakeSignal {
    is_set: Mutex<bool>,
    changed: Condvar,
}

impl WakeSignal {
    /// Returns whether the signal came before the timeout, and resets it.
    fn wait(&self, timeout: Duration) -> bool {
        let mut is_set = self.is_set.lock();
        self.changed.wait_while_for(&mut is_set, |is_set| !*is_set, timeout);
        std::mem::take(&mut *is_set)
    }
}

impl Wake for WakeSignal {
    fn wake(self: Arc<Self>) {
        *self.is_set.lock() = true;
        self.changed.notify_one();
    }
}
