//! Counts what each thread allocates. Rhai has no memory limit of its own, so this is how it gets one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// What a thread has allocated and not freed.
#[derive(Clone, Copy)]
struct Balance {
    bytes: isize,
    allocations: isize,
}

const ZERO: Balance = Balance { bytes: 0, allocations: 0 };

thread_local! {
    static BALANCE: Cell<Balance> = const { Cell::new(ZERO) };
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

fn count(bytes: isize, allocations: isize) {
    let before = BALANCE.get();
    BALANCE.set(Balance {
        bytes: before.bytes.wrapping_add(bytes),
        allocations: before.allocations.wrapping_add(allocations),
    });
}

// SAFETY: every request goes to `System` unchanged, and counting neither allocates nor unwinds.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize, 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize, 1);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize), -1);
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize, 0);
        unsafe { System.realloc(pointer, layout, size) }
    }
}

/// Starts this thread's count again.
pub fn reset() {
    BALANCE.set(ZERO);
}

/// Bytes that this thread has allocated and not freed since `reset`.
pub fn used() -> usize {
    BALANCE.get().bytes.try_into().unwrap_or(0)
}

/// How many allocations those bytes are in.
pub fn allocations() -> usize {
    BALANCE.get().allocations.try_into().unwrap_or(0)
}

/// Leaves `work` out of the count: what the host allocates here is often freed on another thread.
pub fn uncounted<T>(work: impl FnOnce() -> T) -> T {
    let before = BALANCE.get();
    let result = work();
    BALANCE.set(before);
    result
}
