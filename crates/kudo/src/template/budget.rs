//! What one rendering may spend. Work is counted and never timed, so the outcome is the same on
//! every machine.

use std::cell::Cell;

use super::error::Outcome;

/// Branches, loops, parentheses and calls of templates, inside one another.
pub(super) const MAX_DEPTH: usize = 150;
const MAX_STEPS: usize = 1_000_000;
/// Of the output, and of any one value.
const MAX_SIZE: usize = 4 << 20;
/// Of all that functions read and make. It bounds both their time and their memory.
const MAX_WORK: usize = 64 << 20;
/// The bytes that an item of a list or a dictionary counts for.
pub(super) const ITEM: usize = 32;

/// What renderings have spent.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Pieces of text, actions, arguments and rounds of loops.
    pub steps: usize,
    /// The bytes that functions have read and made.
    pub work: usize,
}

#[derive(Default)]
pub(super) struct Budget {
    steps: Cell<usize>,
    work: Cell<usize>,
}

impl Budget {
    pub(super) fn add_to(&self, cost: &mut Cost) {
        cost.steps += self.steps.get();
        // What was refused has not been done.
        cost.work += self.work.get().min(MAX_WORK);
    }

    pub(super) fn step(&self) -> Outcome<()> {
        self.steps.update(|steps| steps + 1);
        if self.steps.get() > MAX_STEPS {
            return Err(format!("takes more than {MAX_STEPS} steps"));
        }
        Ok(())
    }

    /// Pays for handling so many bytes.
    pub(super) fn spend(&self, bytes: usize) -> Outcome<()> {
        self.work.update(|work| work.saturating_add(bytes));
        if self.work.get() > MAX_WORK {
            return Err(format!("handles more than {} MiB in all", MAX_WORK >> 20));
        }
        Ok(())
    }

    /// Pays for a new value of this size.
    pub(super) fn make(&self, bytes: usize) -> Outcome<()> {
        fits(bytes)?;
        self.spend(bytes)
    }
}

/// Refuses a value of this size. Whatever can multiply its input asks before it allocates.
pub(super) fn fits(bytes: usize) -> Outcome<()> {
    if bytes > MAX_SIZE {
        return Err(format!("makes more than {} MiB at once", MAX_SIZE >> 20));
    }
    Ok(())
}

/// Appends to a text that must stay within the size of a value.
pub(super) fn append(text: &mut String, more: &str) -> Outcome<()> {
    fits(text.len() + more.len())?;
    text.push_str(more);
    Ok(())
}
