//! Counts what each thread allocates. Rhai has no built-in memory limit, so its limit is based on this count.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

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

/// The system allocator, with the count that gives Rhai scripts their memory limit.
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

fn add_usage(bytes: isize, allocations: isize) {
    let before = USAGE.get();
    USAGE.set(Usage {
        bytes: before.bytes.wrapping_add(bytes),
        allocations: before.allocations.wrapping_add(allocations),
    });
}

// SAFETY: every request goes to `System` unchanged, and counting neither allocates nor unwinds.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add_usage(layout.size() as isize, 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        add_usage(layout.size() as isize, 1);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        add_usage(-(layout.size() as isize), -1);
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        add_usage(size as isize - layout.size() as isize, 0);
        unsafe { System.realloc(pointer, layout, size) }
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
