//! The fields of each kind. One table gives their schema, their checks and their values.

pub mod chain;
mod common;
pub mod config;
mod crd;
pub mod dashboard;
mod field;
mod kinds;
pub mod pipeline;
pub mod result;
mod schedule;
pub mod trigger;
mod versions;

pub use self::{
    common::{LEADER_ELECTION, PERFORMANCE_FLAGS, is_dns_label},
    crd::crd,
    field::{given, is_a, values},
    kinds::Spec,
    schedule::is_schedule,
    versions::{Version, Versions},
};
