//! What a `TektonConfig` and the components have in common.

mod facts;
pub mod namespace;
pub mod removal;
mod section;
pub mod sets;
pub mod status;

pub use self::{
    facts::{check_platform, info, observe, warn_of_unknown},
    section::section,
};
