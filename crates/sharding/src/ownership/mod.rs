//! Exclusive rights: the protocol that keeps each slot with one worker at a time.
//!
//! - A cluster's [`Ledger`] is the only authority, and changes only by compare-and-swap.
//! - The hub's [`Steward`] moves a ledger towards the placement. It gives a slot to another worker
//!   only once the owner has acknowledged its release, or the API server refuses the owner.
//! - [`Orders`] only ever repeat what a ledger says, and a worker's [`Tenure`] follows the highest
//!   epoch that it has seen. So messages may be lost, repeated or late.
//! - The [`Roster`] says which workers are alive. A wrong guess there costs time, never safety.

mod fencing;
mod ledger;
mod roster;
#[cfg(test)]
mod simulation;
mod steward;
mod tenure;

pub use fencing::{Fencing, FencingCause};
pub use ledger::{Epoch, Ledger, LedgerError, Membership, SlotLine};
pub use roster::{NameTaken, Presence, Roster};
pub use steward::{Outcome, Snapshot, Step, Steward, Version, View};
pub use tenure::{Holding, Orders, Tenure};
