//! `TektonInstallerSet`.
//!
//! A set lists complete objects. They are read, given their owners and the little else that the
//! operator adds (`children`), and installed in a fixed order (`step`, `stages`), each step of which
//! has a condition (`status`).

mod children;
mod driver;
mod environment;
mod filled_in;
mod hash;
mod memory;
mod placeholders;
pub mod protocol;
mod replacement;
mod replicas;
mod stages;
mod status;
mod step;
mod workload;

pub use driver::SetDriver;
