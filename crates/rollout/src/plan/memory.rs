//! What a leader remembers between plans. Losing it only makes a rollout wait longer.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fleetward_driver::Invalid;
use fleetward_model::{ClusterName, labels::Labels};
use internment::ArcIntern;
use jiff::Timestamp;

use crate::{
    member::Cluster,
    state::{Given, State},
    template::{Rendering, Templates},
};

/// While a clock runs, there is a plan at least this often.
pub const TICK: Duration = Duration::from_secs(5);
/// A longer time between two plans was not watched: the hub was frozen, or its clock has jumped.
const LONGEST_GAP: Duration = Duration::from_secs(15);

pub type Rendered = Result<Arc<Rendering>, Invalid>;

#[derive(Default)]
pub struct Memory {
    planned_at: Option<Timestamp>,
    pub(super) clocks: HashMap<ClusterName, Clocks>,
    pub(super) soak: Option<Soak>,
    /// By the template's digest and the labels.
    renderings: HashMap<String, HashMap<ArcIntern<Labels>, Rendered>>,
}

/// One cluster's.
#[derive(Default, PartialEq)]
pub(super) struct Clocks {
    /// How much of the timeout it has used up.
    pub spent: Duration,
    /// Whether the last plan saw it on its way, so that the time since then counts.
    pub is_running: bool,
    pub absent_since: Option<Timestamp>,
    /// How often its set has been put back in quick succession, and when it may be next.
    pub put_back: Option<(u32, Timestamp)>,
}

pub(super) struct Soak {
    /// The revision, and the wave's name.
    pub wave: (u64, String),
    /// Any change to the healthy clusters starts it again.
    pub clusters: Vec<ClusterName>,
    pub since: Timestamp,
}

impl Memory {
    /// For how long the clusters have been watched since the last plan.
    pub(super) fn advance_to(&mut self, now: Timestamp) -> Duration {
        let elapsed = self
            .planned_at
            .replace(now)
            .and_then(|last| now.duration_since(last).try_into().ok());
        let watched = elapsed.filter(|it| *it <= LONGEST_GAP);
        self.soak.take_if(|_| watched.is_none());
        watched.unwrap_or_default()
    }

    /// What `given` comes to.
    pub fn render(&mut self, state: &State, templates: &Templates, given: &Given) -> Rendered {
        let template = state
            .revision(given.revision)
            .and_then(|it| templates.get(&it.digest));
        let lost = || {
            Invalid::new(
                "revision",
                format!("the Secret that held revision {} is gone", given.revision),
            )
        };
        let template = template.ok_or_else(lost)?;
        let of_template = self.renderings.entry(template.digest.clone()).or_default();
        let rendering = of_template.entry(given.labels.clone());
        rendering
            .or_insert_with(|| template.render(&given.labels).map(Arc::new))
            .clone()
    }

    /// Drops the clocks that show nothing, as those of a settled rollout do.
    pub(super) fn drop_idle_clocks(&mut self) {
        self.clocks.retain(|_, it| *it != Clocks::default());
        self.clocks.shrink_to_fit();
    }

    /// Drops what a fleet of `clusters` has no use for.
    pub(super) fn trim(&mut self, clusters: &[Cluster]) {
        if self.renderings.values().map(HashMap::len).sum::<usize>() > 4 * clusters.len() {
            self.renderings.clear();
        }
        if self.clocks.len() > clusters.len() {
            self.clocks
                .retain(|name, _| clusters.binary_search_by(|it| it.name.cmp(name)).is_ok());
        }
    }
}
