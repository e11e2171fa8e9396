//! What hubrun asks of the operating system: threads for scripts, their memory, and child programs.

pub mod child;
pub mod confine;
pub mod family;
pub mod memory;
pub mod sandbox;
pub mod workers;

use tokio::runtime::{Handle, RuntimeFlavor};

/// Does work that may wait on a disk or a lock without holding up the other tasks of an I/O thread.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) if !workers::is_worker() => tokio::task::block_in_place(work),
        _ => work(),
    }
}
