//! Fleetward's driver for the Jaeger operator's `Jaeger` resources.
//!
//! The spec is decoded (`spec`) and turned into stages of children (`render`), from which the
//! engine's planner makes the writes.
//!
//! Any change to a pod template restarts its pods, and by default all at once. So the order of
//! flags, variables, ports and volumes is the operator's, and is part of this crate's behaviour.

mod driver;
mod facts;
mod images;
mod json;
mod kinds;
mod names;
mod pki;
mod ports;
mod render;
mod sidecars;
mod spec;
mod takeover;
mod upgrade;
mod v2;
mod version;

pub use driver::Jaeger;

/// Labels, annotations or a selector.
type StringMap = std::collections::BTreeMap<String, String>;
