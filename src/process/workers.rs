//! The threads that scripts run on, apart from the I/O threads.
//!
//! One worker takes quick calls one after another, which costs far fewer wake-ups than a thread for each call.
//! When it waits for the host, or a watchman sees that the queue stands still, more workers join, so a busy
//! or waiting script never holds another up.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rustix::process::{Resource, getrlimit};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::error::{Error, Result};

/// Address space only. Rhai recurses to copy or drop a value, which can nest as deep as its memory allows.
const LARGE_STACK: usize = 1 << 30;
/// For a process whose address space is limited, or a machine that will not lend the large one.
const SMALL_STACK: usize = 16 << 20;
const RETIRE_AFTER: Duration = Duration::from_secs(10);
const WATCH_EVERY: Duration = Duration::from_millis(2);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Pool {
    queue: VecDeque<Job>,
    /// The last to rest is the first to be roused, so that spare workers retire.
    resting: Vec<Arc<Signal>>,
    /// Workers that are neither resting nor waiting for the host.
    active: usize,
    threads: usize,
    jobs_taken: u64,
    watched: bool,
}

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);
static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// `ulimit -v`. Since Linux 4.7, `ulimit -d` counts stacks too.
static ADDRESS_SPACE: LazyLock<Option<u64>> =
    LazyLock::new(|| [Resource::As, Resource::Data].into_iter().filter_map(|limit| getrlimit(limit).current).min());

thread_local! {
    /// The size of a worker's stack.
    static STACK_BYTES: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn is_worker() -> bool {
    STACK_BYTES.get().is_some()
}

pub fn stack_bytes() -> usize {
    STACK_BYTES.get().unwrap_or(SMALL_STACK)
}

/// glibc reserves 64 MB of address space for each of many threads, which would use a limited one up.
pub fn limit_malloc_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if ADDRESS_SPACE.is_some() {
        // SAFETY: it only sets a number, and may be called at any time.
        #[allow(unsafe_code)]
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 2)
        };
    }
}

/// Starts `work` on a worker. It runs to its end even if the returned future is dropped.
pub fn run<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> impl Future<Output = Result<T>> {
    let (sender, result) = oneshot::channel();
    let runtime = Handle::try_current().ok();
    let mut pool = POOL.lock();
    pool.queue.push_back(Box::new(move || {
        let _entered = runtime.as_ref().map(Handle::enter);
        _ = sender.send(work());
    }));
    pool.keep_moving();
    async { result.await.unwrap_or_else(|_| Err(Error::failed("the script's thread ended without an answer"))) }
}

/// Blocks until `future` is ready. A worker lets another take its place meanwhile.
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    let signal = Arc::new(Signal::default());
    let waker = Waker::from(signal.clone());
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return value;
        }
        let place = usize::from(is_worker());
        let mut pool = POOL.lock();
        pool.active -= place;
        pool.keep_moving();
        drop(pool);
        signal.wait(Duration::MAX);
        POOL.lock().active += place;
    }
}

impl Pool {
    fn keep_moving(&mut self) {
        if self.queue.is_empty() {
            return;
        }
        if self.active == 0 {
            self.add_worker();
        }
        if !self.watched {
            self.watched = thread::Builder::new().name("script-watch".into()).spawn(watch).is_ok();
        }
    }

    /// If the system has no thread to give, the watchman tries again.
    fn add_worker(&mut self) {
        let added = match self.resting.pop() {
            Some(worker) => {
                worker.wake();
                true
            }
            None => self.start_thread(),
        };
        self.active += usize::from(added);
    }

    /// Stacks take at most half of a limited address space, since running out of the rest would end the process.
    fn start_thread(&mut self) -> bool {
        let sizes: &[usize] = match *ADDRESS_SPACE {
            None => &[LARGE_STACK, SMALL_STACK],
            Some(limit) if (self.threads * SMALL_STACK) as u64 <= limit / 2 => &[SMALL_STACK],
            Some(_) => &[],
        };
        let start =
            |size: usize| thread::Builder::new().name("script".into()).stack_size(size).spawn(move || work(size));
        let has_started = sizes.iter().any(|size| start(*size).is_ok());
        self.threads += usize::from(has_started);
        has_started
    }
}

fn work(stack_bytes: usize) {
    STACK_BYTES.set(Some(stack_bytes));
    let signal = Arc::new(Signal::default());
    loop {
        let mut pool = POOL.lock();
        if let Some(job) = pool.queue.pop_front() {
            pool.jobs_taken += 1;
            drop(pool);
            _ = catch_unwind(AssertUnwindSafe(job));
            continue;
        }
        pool.active -= 1;
        pool.resting.push(signal.clone());
        drop(pool);
        while !signal.wait(RETIRE_AFTER) {
            let mut pool = POOL.lock();
            if let Some(position) = pool.resting.iter().position(|worker| Arc::ptr_eq(worker, &signal)) {
                pool.resting.remove(position);
                pool.threads -= 1;
                return;
            }
        }
    }
}

/// Adds workers while jobs wait, and ends once there has been no work for a while.
fn watch() {
    const IDLE_ROUNDS: u32 = 100;
    let (mut taken_before, mut waiting_before, mut idle_rounds) = (0, 0, 0);
    loop {
        thread::sleep(WATCH_EVERY);
        let mut pool = POOL.lock();
        let taken = (pool.jobs_taken - taken_before) as usize;
        let left_waiting = usize::saturating_sub(waiting_before, taken);
        let wanted = if taken <= 1 { pool.active.max(1) } else { CORES.saturating_sub(pool.active) };
        (0..left_waiting.min(wanted)).for_each(|_| pool.add_worker());
        (taken_before, waiting_before) = (pool.jobs_taken, pool.queue.len());
        idle_rounds = if taken == 0 && waiting_before == 0 { idle_rounds + 1 } else { 0 };
        if idle_rounds > IDLE_ROUNDS {
            pool.watched = false;
            return;
        }
    }
}

#[derive(Default)]
struct Signal {
    raised: Mutex<bool>,
    changed: Condvar,
}

impl Signal {
    /// Whether the signal came in time.
    fn wait(&self, patience: Duration) -> bool {
        let mut raised = self.raised.lock();
        self.changed.wait_while_for(&mut raised, |raised| !*raised, patience);
        std::mem::take(&mut *raised)
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.raised.lock() = true;
        self.changed.notify_one();
    }
}
