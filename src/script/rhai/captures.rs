//! The variables that closures have captured.
//!
//! Rhai counts references, so a closure that can reach itself is never freed. Every captured variable that a script
//! touches is noted here, and is emptied when the script ends, which breaks each such cycle.

use std::cell::RefCell;
use std::collections::HashMap;

use rhai::{Dynamic, EvalContext, FnPtr};

use crate::process::memory;
use crate::value::MAX_DEPTH;

const FIRST_SWEEP_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Noted {
    /// By the address of the value that they share.
    variables: HashMap<usize, Dynamic>,
    /// How much memory was in use after the last sweep.
    swept_at: usize,
}

thread_local! {
    static NOTED: RefCell<Noted> = RefCell::default();
}

/// Empties the noted variables when it is dropped.
pub struct Scope(());

impl Scope {
    pub fn begin() -> Self {
        Self(())
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // All are emptied before any is dropped, so that a long chain of them is not dropped by recursion.
        let mut variables: Vec<_> = NOTED.take().variables.into_values().collect();
        let contents: Vec<_> =
            variables.iter_mut().filter_map(|one| Some(one.write_lock::<Dynamic>()?.take())).collect();
        drop(contents);
    }
}

/// Comes before each use of a variable. A cycle is made by changing a captured one, so none is missed.
pub fn note(name: &str, context: &EvalContext) {
    let Some(variable) = context.scope().get(name).filter(|variable| variable.is_shared()) else { return };
    let Some(address) = variable.read_lock::<Dynamic>().map(|value| std::ptr::from_ref(&*value).addr()) else { return };
    NOTED.with_borrow_mut(|noted| {
        if noted.variables.contains_key(&address) {
            return;
        }
        // A note keeps its value alive. Plain data is in no cycle, and is noted again before it can change.
        noted.swept_at = noted.swept_at.min(memory::used());
        if memory::used() > FIRST_SWEEP_BYTES + noted.swept_at + noted.swept_at / 4 {
            noted.variables.retain(|_, variable| !holds_plain_data(variable));
            noted.swept_at = memory::used();
        }
        noted.variables.insert(address, variable.clone());
    });
}

/// Whether any variable that was noted so far makes `test` true.
pub fn any(test: impl Fn(&Dynamic) -> bool) -> bool {
    NOTED.with_borrow(|noted| noted.variables.values().any(test))
}

/// Whether a captured variable's value has no other captured variable in it.
pub fn holds_plain_data(variable: &Dynamic) -> bool {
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
    } else {
        value.as_map_ref().map_or(true, |fields| fields.values().all(is_inner_plain))
    }
}
