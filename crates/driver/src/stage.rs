//! A stage: the children that can be applied together, and what the next stage waits for.

use fleetward_model::Reason;

use crate::{Child, Readiness};

/// Children that can be applied together.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// Names the stage in a [`Readiness`] and in traces.
    pub name: &'static str,
    /// What should exist.
    pub children: Vec<Child>,
    /// When the later stages may start.
    pub completion: Completion,
    /// What else holds them back, as an unhealthy child of this one would.
    pub awaited: Option<Readiness>,
}

/// When a stage is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// When every child is healthy.
    Healthy,
    /// When every child is applied, healthy or not. They go one after another, so one that is stuck
    /// holds back those after it.
    AppliedInOrder,
    /// When every child is healthy or stuck. One that is stuck is only a warning, with this reason.
    BestEffort(Reason),
}

impl Stage {
    /// A stage that is done when all of `children` are healthy.
    pub fn new(name: &'static str, children: Vec<Child>) -> Self {
        Self {
            name,
            children,
            completion: Completion::Healthy,
            awaited: None,
        }
    }

    /// The same stage, which also awaits this.
    #[must_use]
    pub fn awaiting(self, awaited: Option<Readiness>) -> Self {
        Self { awaited, ..self }
    }
}
