//! Exclusive rights: the protocol that keeps each slot with one worker at a time.
//!
//! - A cluster's [`Ledger`] is the only authority, and changes only by compare-and-swap.
//! - The hub's [`SlotAssigner`] moves a ledger towards the placement. It gives a slot to another
//!   worker only once the owner has acknowledged its release, or the API server refuses the owner.
//! - An [`Assignment`] only ever repeats what a ledger says, and a worker's [`HeldSlots`] follow the
//!   highest epoch seen. So messages may be lost, repeated or late.
//! - [`WorkerLiveness`] says which workers are alive. A wrong guess there costs time, never safety.

mod assigner;
mod fencing;
mod held_slots;
mod ledger;
mod liveness;
#[cfg(test)]
mod simulation;

pub use assigner::{Inputs, Outcome, SlotAssigner, Step, StoredState, Version};
pub use fencing::{Fencing, FencingCause};
pub use held_slots::{HeldSlots, Holding};
pub use ledger::{Assignment, Epoch, Ledger, LedgerError, Membership, SlotEntry};
pub use liveness::{NameTaken, Presence, WorkerLiveness};
