//! Fleetward's driver for `ManifestSet`: any objects, listed in the spec or taken from sources.
//!
//! A set's objects are gathered once for each change (`gather`), and stored in Secrets (`store`), from
//! which they are applied in order (`stages`) and repaired. So repair needs no network, and a source
//! that breaks changes nothing. The public modules are what a rollout needs in order to write sets,
//! and what the drivers for charts and for Tekton share with this one.

pub mod children;
mod driver;
mod gather;
pub mod health;
mod ignore;
pub mod inputs;
pub mod instances;
pub mod kinds;
mod memory;
pub mod objects;
pub mod removal;
pub mod seal;
pub mod spec;
pub mod stages;
pub mod store;

pub use driver::{Manifests, crd};
