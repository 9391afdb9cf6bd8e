//! A stage: the children that can be applied together, and what the next stage waits for.

use fleetward_model::Reason;

use crate::{Child, Readiness};

/// Children that can be applied together.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub(crate) name: &'static str,
    pub(crate) children: Vec<Child>,
    pub(crate) awaited: Option<Readiness>,
    pub(crate) awaits_health: bool,
    pub(crate) in_order: bool,
    /// The reason of the warning for a child that the instance can do without.
    pub(crate) optional: Option<Reason>,
}

impl Stage {
    /// `name` names the stage in a [`Readiness`] and in traces.
    pub fn new(name: &'static str, children: Vec<Child>) -> Self {
        Self {
            name,
            children,
            awaited: None,
            awaits_health: true,
            in_order: false,
            optional: None,
        }
    }

    /// The stage's children.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    /// Lets the later stages start once these children are applied, healthy or not.
    #[must_use]
    pub fn done_once_applied(self) -> Self {
        Self {
            awaits_health: false,
            ..self
        }
    }

    /// Applies the children one after another. One that is stuck holds back those after it.
    #[must_use]
    pub fn in_order(self) -> Self {
        Self {
            in_order: true,
            ..self
        }
    }

    /// Makes a child that is stuck a warning with `reason`, which holds nothing back.
    #[must_use]
    pub fn optional(self, reason: Reason) -> Self {
        Self {
            optional: Some(reason),
            ..self
        }
    }

    /// Has the children that pass `test` [adopt](Child::adopting).
    #[must_use]
    pub fn adopting(self, test: impl Fn(&Child) -> bool) -> Self {
        let mark = |child: Child| {
            if test(&child) {
                child.adopting()
            } else {
                child
            }
        };
        let children = self.children.into_iter().map(mark).collect();
        Self { children, ..self }
    }

    /// Holds back the later stages with `blocker`, as an unhealthy child of this one would.
    #[must_use]
    pub fn awaiting(self, blocker: Option<Readiness>) -> Self {
        Self {
            awaited: blocker,
            ..self
        }
    }
}
