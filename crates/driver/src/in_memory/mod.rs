//! Runs drivers with no API server, for `fleetward render` and for tests.

mod cluster;
mod inputs;
mod scope;
mod setup;

pub use cluster::InMemoryCluster;
pub use inputs::SharedInputs;
pub use scope::looks_namespaced;
pub use setup::{Setup, Tools};
