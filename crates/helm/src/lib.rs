//! Fleetward's driver for `ChartRelease`: a Helm chart, rendered once for each change.
//!
//! | Step | Module |
//! |---|---|
//! | Read the values, and find out which chart the spec stands for | `values`, `wanted` |
//! | Make a revision of that, by a render or from an earlier one, and store it in Helm's own Secret | `revise`, `adoption`, `stage` |
//! | Run its hooks, apply its objects, and repair them | `deploy`, `hooks`, `objects` |
//!
//! Nothing is applied but from a stored revision whose digest is in the record. So no restart renders
//! again, and a render that fails leaves the last revision in force.

mod adoption;
mod deploy;
mod driver;
mod history;
mod hooks;
mod memory;
mod objects;
mod patches;
mod release;
mod removal;
mod revise;
mod spec;
mod stage;
mod status;
mod values;
mod wanted;

pub use driver::{Helm, crd};
