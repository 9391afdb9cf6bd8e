//! How a cluster in memory differs from one where all goes well.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fleetward_model::{
    Cause, Command, Exit, GroupKind, ObjectRef,
    artifact::{Fetched, Request},
    chart::{Render, Rendered},
};
use jiff::Timestamp;

use super::inputs::SharedInputs;
use crate::{DriverSettings, Health};

/// The work that needs no cluster, and that a worker does in the background.
pub trait Tools {
    /// Fetches an artifact.
    fn fetch(&self, request: &Request) -> Fetched;
    /// Renders a chart.
    fn render(&self, render: &Render) -> Rendered;
}

/// What a driver meets in an [`InMemoryCluster`](crate::InMemoryCluster). It can change between reconciles.
#[derive(Default)]
pub struct Setup {
    /// The clock, which never moves by itself.
    pub now: Timestamp,
    /// Seeds [`Context::rng`](crate::Context::rng).
    pub seed: [u8; 32],
    /// Takes whatever a stage awaits to have come. A failure still holds back the later stages.
    pub skips_waits: bool,
    /// Objects to read, besides those that were provided. Amendments stay within the cluster.
    pub shared_inputs: Arc<SharedInputs>,
    /// The hub's settings for drivers.
    pub settings: DriverSettings,
    /// What fetches and renders. Without it, both fail.
    pub tools: Option<Arc<dyn Tools>>,
    /// The kinds that the cluster lacks. It serves every other.
    pub unserved: BTreeSet<GroupKind>,
    /// How commands in pods end. By default they succeed and print nothing.
    pub exec: Option<fn(&Command) -> Exit>,
    /// The health that children have, now or once they are made. By default they are healthy.
    pub health: BTreeMap<ObjectRef, Health>,
    /// The children of which someone has changed a field, until they are applied again.
    pub drifted: BTreeSet<ObjectRef>,
    /// The objects to which every write fails.
    pub refusals: BTreeMap<ObjectRef, Cause>,
}
