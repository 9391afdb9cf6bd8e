//! What a `TektonConfig` and the components have in common.

pub mod backup;
mod facts;
pub mod namespace;
pub mod removal;
mod section;
pub mod sets;
pub mod status;

pub use self::{
    facts::{Report, check_platform, held_up, info, observe, warn_of_unknown},
    section::section,
};
