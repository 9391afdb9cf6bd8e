//! The planner: from a rollout's state and what its clusters report, the next state and the writes.
//!
//! It does no I/O, and takes the time as an argument. Its steps run in the order of [`plan`].

mod assign;
mod catch_up;
mod health;
mod layout;
mod memory;
mod phase;
mod planner;
mod removal;
mod show;
mod waves;

use self::planner::Planner;
pub use self::{
    memory::Memory,
    planner::{Change, Input, Plan, Write},
};
use crate::state::State;

/// Moves `state` on. The plan's writes may go out only once that is stored.
pub fn plan(input: &Input<'_>, state: &mut State, memory: &mut Memory) -> Plan {
    let mut planner = Planner::new(input, state, memory);
    planner.recognize_sets();
    planner.find_absences();
    planner.judge_clusters();
    planner.withdraw_failed_revisions();
    planner.lay_out_waves();
    planner.advance_waves();
    planner.catch_up();
    planner.remove_deselected();
    planner.bring_sets_into_step();
    planner.into_plan()
}
