//! What the home stores of one rollout. Its author cannot write there.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fleetward_model::{ClusterName, labels::Labels};
use internment::ArcIntern;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::spec::Policy;

/// How many revisions are kept, besides those in use and the last that completed.
const HISTORY: u64 = 10;
/// Of a revision that is no longer the latest.
const FAILURES_KEPT: usize = 10;

/// Tells a cluster from others, whatever its name.
pub type Identity = Arc<str>;

/// One rollout's past and present.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// Tells its sets from those of an earlier rollout of the same name.
    pub lineage: String,
    /// From the last valid spec.
    pub policy: Policy,
    /// The oldest first. The last is the one that the spec stands for.
    pub revisions: Vec<Revision>,
    /// The revision to which every cluster is to return.
    pub undo: Option<u64>,
    pub pause: Option<Act>,
    pub clusters: BTreeMap<Identity, Assignment>,
    /// The clusters whose set is from later than this state, as after the home was restored. Each is
    /// left alone for as long as the revision that is noted here is the latest.
    pub ahead: BTreeMap<Identity, u64>,
    /// Those that are under way, or began within the last hour.
    pub removals: BTreeMap<Identity, Removal>,
    pub approved_removals: BTreeSet<Identity>,
}

/// One version of what clusters get, and how far it has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Counts from 1.
    pub number: u64,
    /// Of its template.
    pub digest: String,
    /// The digest of that part of the spec as it is written. While it stays, no tag is resolved again.
    pub(crate) written: String,
    /// The generation of the spec that it came from.
    pub generation: i64,
    /// When it was made.
    pub created_at: Timestamp,
    /// The span under which all its work is traced, as a W3C `traceparent`.
    pub trace: Option<String>,
    /// Whether any cluster has been given it.
    pub(crate) has_started: bool,
    /// The waves that have had clusters, and have passed.
    pub(crate) passed: BTreeSet<String>,
    /// When its last wave first passed.
    pub completed_at: Option<Timestamp>,
    /// Why no further cluster gets it.
    pub withdrawal: Option<Act>,
    /// Whether that was `undo`, so that no cluster is to keep it either.
    pub is_undone: bool,
    /// In the order in which they were given.
    pub approvals: Vec<Approval>,
    /// The clusters that have failed with it before it completed, and why.
    pub failures: BTreeMap<ClusterName, String>,
}

/// Something that someone, or the hub itself, has done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Act {
    /// The caller. Empty for the hub.
    pub by: String,
    /// When.
    pub at: Timestamp,
    /// Why, if that is known.
    pub note: String,
}

/// What needs an approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Gate {
    /// The start of this wave.
    Wave(String),
    /// The deletion of these objects, which the revision no longer lists.
    Drops(BTreeSet<String>),
    /// The removal of the rollout's objects from this many clusters.
    Removal(usize),
}

/// A gate that someone has opened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// What was approved.
    pub gate: Gate,
    /// By whom, and when.
    pub act: Act,
}

/// What one cluster is to have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// By which the cluster is found while it cannot be asked for its identity.
    pub name: ClusterName,
    pub given: Given,
    /// What a rollback returns it to.
    pub previous: Option<Given>,
    pub cause: Cause,
    pub stage: Stage,
    /// The last wave that took it, and for which revision. A limited wave keeps its clusters by this.
    pub wave: Option<(u64, String)>,
    /// Counts the writes to its set.
    pub serial: u32,
    /// Until the write has been seen to land: the one version of the set that it may replace.
    pub over: Option<Version>,
}

/// Enough to render a cluster's set again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Given {
    pub revision: u64,
    /// Those that make a difference. All rollouts share one copy of the same.
    pub labels: ArcIntern<Labels>,
}

/// Why a cluster has been given something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// Its wave came.
    Wave,
    /// It joined or returned after its wave.
    CatchUp,
    /// Its labels changed.
    Relabel,
    /// It returns to what it had.
    Rollback,
    /// Its revision was undone.
    Undo,
}

/// How a cluster has fared with what it was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    UnderWay,
    Healthy,
    Failed(String),
}

/// One state of a set's spec and stamp. Unlike a resourceVersion, it stays when a worker writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub u64);

impl Version {
    /// There is no set.
    pub const ABSENT: Self = Self(0);
    /// The cluster could not be seen, so the write must be decided on again.
    pub const UNSEEN: Self = Self(1);
}

/// The deletion of one cluster's set, with its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    pub began_at: Timestamp,
    /// Until the set is gone: the version of it to delete.
    pub over: Option<Version>,
}

impl State {
    /// A rollout whose first revision is `first`.
    pub fn new(lineage: String, policy: Policy, first: Revision) -> Self {
        Self {
            lineage,
            policy,
            revisions: vec![Revision { number: 1, ..first }],
            undo: None,
            pause: None,
            clusters: BTreeMap::new(),
            ahead: BTreeMap::new(),
            removals: BTreeMap::new(),
            approved_removals: BTreeSet::new(),
        }
    }

    /// Takes in a valid spec, whose content would make `revision`. It does unless it is the latest's.
    pub fn accept(&mut self, policy: Policy, revision: Revision) {
        self.policy = policy;
        if self.latest().digest == revision.digest {
            self.latest_mut().written = revision.written;
            return;
        }
        // A Secret that changes must not send out again what someone has undone.
        let undone =
            Some(self.latest()).filter(|it| it.is_undone && it.written == revision.written);
        let (withdrawal, undo) = (
            undone.and_then(|it| it.withdrawal.clone()),
            self.undo.filter(|_| undone.is_some()),
        );
        self.add(Revision {
            is_undone: withdrawal.is_some(),
            withdrawal,
            ..revision
        });
        self.undo = undo;
    }

    /// Makes `revision` the latest, which starts at the first wave.
    pub fn add(&mut self, revision: Revision) {
        let earlier = self.latest_mut();
        // A revision that is still open counts its failures.
        if earlier.withdrawal.is_some() {
            earlier.failures = std::mem::take(&mut earlier.failures)
                .into_iter()
                .take(FAILURES_KEPT)
                .collect();
        }
        let number = earlier.number + 1;
        self.revisions.push(Revision { number, ..revision });
        self.undo = None;
        let given = self
            .clusters
            .values()
            .flat_map(|it| it.previous.iter().chain([&it.given]));
        let mut kept: BTreeSet<u64> = given.map(|it| it.revision).collect();
        kept.extend(self.last_complete(number));
        kept.extend(self.oldest_in_history()..=number);
        self.revisions.retain(|it| kept.contains(&it.number));
    }

    /// Whether it differs from `stored` at most in writes that have landed and clusters that have become
    /// healthy. Any leader can see those again, so no write waits for them to be stored.
    pub fn has_only_progressed_from(&self, stored: &Self) -> bool {
        let mut expected = stored.clone();
        for (earlier, now) in expected.clusters.values_mut().zip(self.clusters.values()) {
            earlier.over.take_if(|_| now.over.is_none());
            if (&earlier.stage, &now.stage) == (&Stage::UnderWay, &Stage::Healthy) {
                earlier.stage = Stage::Healthy;
            }
        }
        expected == *self
    }

    /// The first number of the revisions that are kept even if they are not in use.
    pub fn oldest_in_history(&self) -> u64 {
        (self.latest().number + 1).saturating_sub(HISTORY)
    }

    pub fn latest(&self) -> &Revision {
        self.revisions
            .last()
            .expect("a state begins with a revision")
    }

    pub fn latest_mut(&mut self) -> &mut Revision {
        self.revisions
            .last_mut()
            .expect("a state begins with a revision")
    }

    pub fn revision(&self, number: u64) -> Option<&Revision> {
        self.revisions.iter().rfind(|it| it.number == number)
    }

    pub fn revision_mut(&mut self, number: u64) -> Option<&mut Revision> {
        self.revisions.iter_mut().rfind(|it| it.number == number)
    }

    /// The newest revision before `number` that has completed, and is not withdrawn.
    pub fn last_complete(&self, number: u64) -> Option<u64> {
        let is_good = |it: &&Revision| {
            it.number < number && it.completed_at.is_some() && it.withdrawal.is_none()
        };
        self.revisions.iter().rfind(is_good).map(|it| it.number)
    }
}

impl Cause {
    /// Whether the cluster has not had this before, and so may have to return from it.
    pub fn is_forward(self) -> bool {
        matches!(self, Self::Wave | Self::CatchUp | Self::Relabel)
    }
}
