//! Frees the variables that closures have captured.
//!
//! Rhai counts references, so a closure that can reach itself is never freed. Every captured variable that a script
//! uses is tracked here and is emptied when the script ends, which breaks each such cycle.

use std::cell::RefCell;
use std::collections::HashMap;

use rhai::{Dynamic, EvalContext, FnPtr};

use crate::process::memory;
use crate::value::MAX_DEPTH;

/// Between two sweeps, the script's memory must grow by a quarter and by this much more.
const MIN_GROWTH_BETWEEN_SWEEPS: usize = 1 << 20;

#[derive(Default)]
struct TrackedVariables {
    /// The variables, by the address of their shared value.
    variables: HashMap<usize, Dynamic>,
    /// The least memory that was seen in use since the last sweep.
    baseline_bytes: usize,
}

impl TrackedVariables {
    /// Stops tracking plain data, because tracking keeps a value alive. Plain data is in no cycle, and is tracked
    /// again before it can change.
    fn sweep_if_due(&mut self) {
        self.baseline_bytes = self.baseline_bytes.min(memory::used());
        if memory::used() > MIN_GROWTH_BETWEEN_SWEEPS + self.baseline_bytes + self.baseline_bytes / 4 {
            self.variables.retain(|_, variable| !contains_plain_data(variable));
            self.baseline_bytes = memory::used();
        }
    }
}

thread_local! {
    static TRACKED: RefCell<TrackedVariables> = RefCell::default();
}

/// Empties this thread's tracked variables when it is dropped.
pub struct CleanupGuard(());

impl CleanupGuard {
    pub fn new() -> Self {
        Self(())
    }
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        // All are emptied before any is dropped, so that a long chain of them is not dropped by recursion.
        let mut variables: Vec<_> = TRACKED.take().variables.into_values().collect();
        let contents: Vec<_> =
            variables.iter_mut().filter_map(|variable| Some(variable.write_lock::<Dynamic>()?.take())).collect();
        drop(contents);
    }
}

/// Runs before each use of a variable. Only a change to a captured variable can make a cycle, so none is missed.
pub fn track(name: &str, context: &EvalContext) {
    let Some(variable) = context.scope().get(name).filter(|variable| variable.is_shared()) else { return };
    let Some(address) = variable.read_lock::<Dynamic>().map(|value| std::ptr::from_ref(&*value).addr()) else { return };
    TRACKED.with_borrow_mut(|tracked| {
        if tracked.variables.contains_key(&address) {
            return;
        }
        tracked.sweep_if_due();
        tracked.variables.insert(address, variable.clone());
    });
}

/// Returns whether `predicate` is true for every tracked variable.
pub fn all_tracked(predicate: impl Fn(&Dynamic) -> bool) -> bool {
    TRACKED.with_borrow(|tracked| tracked.variables.values().all(predicate))
}

/// Returns whether a captured variable's value contains no other captured variable.
pub fn contains_plain_data(variable: &Dynamic) -> bool {
    variable.read_lock::<Dynamic>().is_some_and(|value| is_plain(&value, 0))
}

fn is_plain(value: &Dynamic, depth: usize) -> bool {
    let is_inner_plain = |inner: &Dynamic| is_plain(inner, depth + 1);
    if value.is_shared() || depth > MAX_DEPTH {
        false
    } else if let Some(function) = value.read_lock::<FnPtr>() {
        function.curry().iter().all(is_inner_plain)
    } else if let Ok(items) = value.as_array_ref() {
        items.iter().all(is_inner_plain)
    } else if let Ok(fields) = value.as_map_ref() {
        fields.values().all(is_inner_plain)
    } else {
        true
    }
}
