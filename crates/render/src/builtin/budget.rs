//! Limits on the time, memory and stack that one template may take.
//!
//! Each template is evaluated on a thread of its own, so the counters are the thread's, and every
//! allocation can be counted without passing them around.

use std::cell::Cell;

use super::halt::{Outcome, unsupported};

const MAX_STEPS: usize = 5_000_000;
/// Counts all that was ever allocated, which also bounds what is live.
const MAX_BYTES: usize = 256 << 20;
const MAX_DEPTH: usize = 3_000;

thread_local! {
    static STEPS: Cell<usize> = const { Cell::new(0) };
    static BYTES: Cell<usize> = const { Cell::new(0) };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn spend(steps: usize) -> Outcome<()> {
    STEPS.set(STEPS.get().saturating_add(steps));
    if STEPS.get() > MAX_STEPS {
        return unsupported(format!("running for more than {MAX_STEPS} steps"));
    }
    afford(0)
}

/// Charges for reading `bytes` bytes of text.
pub(super) fn scan(bytes: usize) -> Outcome<()> {
    spend(bytes / 64)
}

/// Counts an allocation that was made. The next step notices if it was too much.
pub(super) fn allocated(bytes: usize) {
    BYTES.set(BYTES.get().saturating_add(bytes));
}

/// Checks an allocation before it is made.
pub(super) fn afford(bytes: usize) -> Outcome<()> {
    if BYTES.get().saturating_add(bytes) > MAX_BYTES {
        return unsupported(format!("allocating more than {} MiB", MAX_BYTES >> 20));
    }
    Ok(())
}

/// Runs one step of a recursion.
pub(super) fn nested<T>(step: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    spend(1)?;
    if DEPTH.get() >= MAX_DEPTH {
        return unsupported(format!("nesting deeper than {MAX_DEPTH} levels"));
    }
    DEPTH.set(DEPTH.get() + 1);
    let outcome = step();
    DEPTH.set(DEPTH.get() - 1);
    outcome
}

/// Appends to a text whose final size the caller cannot know.
pub(super) fn append(text: &mut String, more: &str) -> Outcome<()> {
    afford(text.len().saturating_add(more.len()))?;
    text.push_str(more);
    Ok(())
}
