//! The allocator, which counts what each thread allocates. Rhai has no built-in memory limit, so its limit is based on
//! this count.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::LazyLock;

use mimalloc::MiMalloc;
use rustix::process::{Resource, getrlimit};

/// The lower of `ulimit -v` and `ulimit -d`, which also counts stacks since Linux 4.7. Reading it allocates nothing.
pub(super) static ADDRESS_SPACE_LIMIT: LazyLock<Option<u64>> =
    LazyLock::new(|| [Resource::As, Resource::Data].into_iter().filter_map(|limit| getrlimit(limit).current).min());

/// What a thread has allocated and not freed.
#[derive(Clone, Copy)]
struct Usage {
    bytes: isize,
    allocations: isize,
}

const NO_USAGE: Usage = Usage { bytes: 0, allocations: 0 };

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(NO_USAGE) };
}

/// The hub's allocator, with the count that gives Rhai scripts their memory limit.
///
/// The `hubrun` binary installs it. A program that embeds the library and runs Rhai should too:
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: hubrun::Allocator = hubrun::Allocator::new();
/// # fn main() {}
/// ```
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Allocator;

impl Allocator {
    /// The allocator, for a `static`.
    pub const fn new() -> Self {
        Self
    }
}

/// mimalloc saves about a quarter of a call's CPU time, but reserves a gigabyte of address space.
fn backend() -> &'static dyn GlobalAlloc {
    if ADDRESS_SPACE_LIMIT.is_some() { &System } else { &MiMalloc }
}

/// glibc reserves 64 MB of address space for each of many threads, which would exhaust a limited address space.
pub fn limit_malloc_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if ADDRESS_SPACE_LIMIT.is_some() {
        // SAFETY: it only sets a number, and may be called at any time.
        #[allow(unsafe_code)]
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 2)
        };
    }
}

fn add_usage(bytes: isize, allocations: isize) {
    let before = USAGE.get();
    USAGE.set(Usage {
        bytes: before.bytes.wrapping_add(bytes),
        allocations: before.allocations.wrapping_add(allocations),
    });
}

// Inlining these into every caller would add megabytes of code, which is most of a server's resident memory.
// SAFETY: every block comes from a backend that never changes, and counting neither allocates nor unwinds.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Allocator {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add_usage(layout.size() as isize, 1);
        unsafe { backend().alloc(layout) }
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        add_usage(layout.size() as isize, 1);
        unsafe { backend().alloc_zeroed(layout) }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        add_usage(-(layout.size() as isize), -1);
        unsafe { backend().dealloc(pointer, layout) }
    }

    #[inline(never)]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // Rhai's strings ask for the size that they have on every append, which can cost mimalloc a system call.
        if size == layout.size() {
            return pointer;
        }
        add_usage(size as isize - layout.size() as isize, 0);
        unsafe { backend().realloc(pointer, layout, size) }
    }
}

/// Sets this thread's count to zero.
pub fn reset() {
    USAGE.set(NO_USAGE);
}

/// Returns the bytes that this thread has allocated and not freed since `reset`.
pub fn used() -> usize {
    USAGE.get().bytes.try_into().unwrap_or(0)
}

/// Returns how many allocations those bytes are in.
pub fn allocations() -> usize {
    USAGE.get().allocations.try_into().unwrap_or(0)
}

/// Runs `work` without counting it, since what the host allocates here is often freed on another thread.
pub fn uncounted<T>(work: impl FnOnce() -> T) -> T {
    let before = USAGE.get();
    let result = work();
    USAGE.set(before);
    result
}
