//! Operating system resources: the threads that scripts run on, their memory, and child processes.
//!
//! - [`workers`] is the thread pool for scripts, and [`blocking`] runs blocking work from an async task.
//! - [`memory`] is the allocator that counts each thread's memory.
//! - [`child`] starts programs. Its `ProcessTree` kills a program's process group when it is dropped, or
//!   when this process dies.
//! - [`log`] keeps the output of a program that runs for long.
//! - [`descendants`] finds a process's descendants, even outside its process group.
//! - [`sandbox`] lists what an external tool may access, and [`confine`] makes the kernel enforce that list.
//!   [`denial`] explains a failure that it caused.

pub mod child;
pub mod confine;
pub mod denial;
pub mod descendants;
pub mod log;
pub mod memory;
#[cfg(target_os = "linux")]
mod owner_death;
pub mod sandbox;
pub mod workers;

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs work that may wait for a disk or a lock, without stalling the other tasks of an I/O thread.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) if !workers::is_worker() => tokio::task::block_in_place(work),
        _ => work(),
    }
}
