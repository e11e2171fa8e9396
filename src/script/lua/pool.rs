//! Reuses one VM on each worker thread.

use std::cell::RefCell;
use std::sync::Arc;

use super::sandbox;
use super::vm::Vm;
use crate::error::Result;
use crate::script::frame;

thread_local! {
    static IDLE_VM: RefCell<Option<Arc<Vm>>> = const { RefCell::new(None) };
}

/// Runs `work` in this thread's VM. A VM whose script was interrupted is not used again.
pub fn with_vm<T>(work: impl FnOnce(&Arc<Vm>) -> Result<T>) -> Result<T> {
    let vm = match IDLE_VM.take() {
        Some(vm) => vm,
        None => sandbox::new_vm()?,
    };
    let result = work(&vm);
    let was_interrupted = result.is_err() && frame::current().is_ok_and(|frame| frame.check_stop().is_err());
    if !was_interrupted && vm.prepare_for_reuse().unwrap_or(false) {
        IDLE_VM.set(Some(vm));
    }
    result
}
