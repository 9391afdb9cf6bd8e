//! Says how a rollout stands: to the hub's callers at once, and in its status when that is worth a write.

use std::time::Duration;

use fleetward_driver::patch;
use fleetward_model::TenantName;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::session::Key;
use crate::{
    state::Revision,
    status,
    view::{Phase, View},
};

/// A large wave's reports come faster than a status should be written.
const COUNTS_DELAY: Duration = Duration::from_secs(1);
/// A new leader, or a worker's handover, makes every cluster unknown for a moment.
const SETTLED_DELAY: Duration = Duration::from_secs(30);

/// A rollout, as callers see it.
#[derive(Clone, Debug, PartialEq)]
pub struct Rollout {
    /// Names it.
    pub key: Key,
    /// Whose it is.
    pub tenant: TenantName,
    /// When it was created.
    pub created_at: Option<Timestamp>,
    /// Counts the changes to its spec.
    pub generation: i64,
    /// The generation that `view` describes.
    pub observed_generation: i64,
    /// How it stands.
    pub view: View,
    /// Whether someone has paused it.
    pub is_paused: bool,
    /// Those that are kept, the oldest first.
    pub revisions: Vec<Revision>,
    /// Why `view` may be out of date, if it may.
    pub error: Option<String>,
}

/// When to write a status.
#[derive(Default)]
pub(super) struct StatusPace {
    differs_since: Option<Instant>,
    /// The rollout's state has changed since the status was last right.
    pub has_moved: bool,
}

impl StatusPace {
    /// The merge patch that brings `status` up to `view`, or else when to ask again, if at all.
    pub fn due(
        &mut self,
        status: &Value,
        view: &View,
        generation: i64,
    ) -> Result<Value, Option<Instant>> {
        let wanted = status::after(status, view, generation, Timestamp::now());
        let Some(changes) = patch::between(status, &wanted) else {
            *self = Self::default();
            return Err(None);
        };
        let is_news = status::is_news(status, &wanted);
        let is_new_spec = status["observedGeneration"] != generation;
        let delay = if is_new_spec || (is_news && self.has_moved) {
            Duration::ZERO
        } else if is_news || self.has_moved || view.phase == Phase::Progressing {
            COUNTS_DELAY
        } else {
            SETTLED_DELAY
        };
        let now = Instant::now();
        match *self.differs_since.get_or_insert(now) + delay {
            due_at if now < due_at => Err(Some(due_at)),
            _ => {
                *self = Self::default();
                Ok(changes)
            }
        }
    }
}
