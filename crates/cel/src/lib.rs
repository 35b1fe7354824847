//! Evaluates the CEL selectors of Dynamic Resource Allocation, as kube-scheduler does.
//!
//! The `cel` crate parses and evaluates. This one adds the `device` variable, Kubernetes'
//! libraries, and limits: anyone who can create a ResourceClaim can write a selector.

mod compile;
mod error;
mod library;
mod variables;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bellows_core::devices::Device;
use cel::common::types::CelBool;
use cel::{Context, Value};

use crate::compile::Compiled;
pub use crate::error::SelectorError;
use crate::library::budget;
use crate::variables::Variables;

/// A device selector, compiled once and evaluated often.
#[derive(Debug)]
pub struct Program(Compiled);

impl Program {
    /// Reads a selector. Names are checked here, types only when it is evaluated.
    pub fn compile(expression: &str) -> Result<Self, SelectorError> {
        guarded(budget::MOST_STEPS, || compile::compile(expression)).map(Self)
    }

    /// Whether it selects a device of this driver. To kube-scheduler an error is not a mismatch:
    /// it ends the allocation.
    pub fn matches(&self, driver: &str, device: &Device) -> Result<bool, SelectorError> {
        guarded(budget::MOST_STEPS_FOR_A_DEVICE, || {
            let variables = Variables::new(&self.0, driver, device)?;
            let mut context = Context::with_env(library::environment()?.clone());
            context.set_variable_resolver(&variables);
            let result = Value::resolve_val(&self.0.tree, &context)?;
            let answer = result.downcast_ref::<CelBool>().map(|it| *it.inner());
            answer.ok_or_else(|| SelectorError::NotBool(result.get_type().name().to_owned()))
        })
    }
}

/// Runs on a fresh budget. No input is known to make `cel` panic, but one must not stop Bellows.
fn guarded<T>(
    steps: usize,
    work: impl FnOnce() -> Result<T, SelectorError>,
) -> Result<T, SelectorError> {
    budget::refill(steps);
    IS_GUARDED.set(true);
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(SelectorError::Internal));
    IS_GUARDED.set(false);
    if budget::is_spent() { Err(SelectorError::TooCostly) } else { result }
}

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread will become a selector's error. A panic hook that ends the process
/// must let such a one pass.
pub fn catches_panics() -> bool {
    IS_GUARDED.get()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_an_error_that_a_hook_can_tell_from_others() {
        let mut was_known = false;
        let result = guarded::<()>(1, || {
            was_known = catches_panics();
            panic!("in a selector")
        });
        assert!(matches!(result, Err(SelectorError::Internal)) && was_known && !catches_panics());
    }
}
