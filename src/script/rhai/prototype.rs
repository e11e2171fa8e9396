//! Cached functions that each call copies, so that a file's top level need not run again.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rhai::Dynamic;

use super::callable::Callable;
use super::captures;
use crate::script::declaration::FieldPath;

/// A script's prototypes, by field (such as `run`) and then by the declaration's index. A function has one only if a
/// copy of it is equivalent to a new run of the top level.
pub type PrototypeCache = Mutex<HashMap<FieldPath, HashMap<usize, Arc<Prototype>>>>;

/// A function from which each call gets its own copy.
pub struct Prototype {
    /// The function without its captured values.
    callable: Callable,
    captured: Vec<CapturedValue>,
}

struct CapturedValue {
    /// Functions that captured the same variable share this copy of it.
    value: Arc<Dynamic>,
    /// Whether it was a shared variable rather than a curried value.
    is_variable: bool,
}

/// The copy of each captured value, by the original's address. It is `None` for one that is not plain data.
type CopiesByAddress = HashMap<usize, Option<Arc<Dynamic>>>;

impl Prototype {
    /// Leaves out each function whose captured values are not plain data.
    pub fn from_functions(functions: &HashMap<usize, Callable>) -> HashMap<usize, Arc<Self>> {
        let mut copies = CopiesByAddress::new();
        let mut prototypes = HashMap::new();
        for (index, callable) in functions {
            if let Some(prototype) = Self::new(callable, &mut copies) {
                prototypes.insert(*index, Arc::new(prototype));
            }
        }
        prototypes
    }

    fn new(callable: &Callable, copies: &mut CopiesByAddress) -> Option<Self> {
        let originals = callable.function.curry();
        let captured = originals.iter().map(|original| CapturedValue::new(original, copies)).collect::<Option<_>>()?;
        let mut callable = callable.clone();
        callable.function.set_curry([]);
        Some(Self { callable, captured })
    }

    pub fn instantiate(&self) -> Callable {
        let mut callable = self.callable.clone();
        for captured in &self.captured {
            let copy = clone_with_access_mode(&captured.value);
            callable.function.add_curry(if captured.is_variable { copy.into_shared() } else { copy });
        }
        callable
    }
}

impl CapturedValue {
    fn new(original: &Dynamic, copies: &mut CopiesByAddress) -> Option<Self> {
        let value = original.read_lock::<Dynamic>()?;
        let address = std::ptr::from_ref(&*value).addr();
        let copy = copies.entry(address).or_insert_with(|| {
            if captures::contains_plain_data(original) { Some(Arc::new(clone_with_access_mode(&value))) } else { None }
        });
        Some(Self { value: copy.clone()?, is_variable: original.is_shared() })
    }
}

/// A plain clone of a constant would be writable.
fn clone_with_access_mode(original: &Dynamic) -> Dynamic {
    let copy = original.clone();
    if original.is_read_only() { copy.into_read_only() } else { copy }
}
