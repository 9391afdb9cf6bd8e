//! What is really so: the member clusters with their workers, and the home.

use std::sync::Arc;

use fleetward_model::{
    ClusterName, Reason, State as Health, Summary, labels::NAME_LABEL, stable_hash,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    member::{Access, Cluster, Set, SetMetadata, Stamp},
    plan::{Change, Write},
    spec::{Policy, Spec},
    state::{State, Version},
    template::{Content, Setting, Template, Templates},
};

/// How long an image that fails late seems well.
const FUSE: SignedDuration = SignedDuration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quality {
    Good,
    Bad,
    BadInProd,
    /// What `maxFailures` is there to tolerate.
    BadInOneCluster,
    FailsLate,
}

/// The rollout, as its author has it.
#[derive(Clone, Debug)]
pub struct Authored {
    pub image: usize,
    pub has_instance: bool,
    /// Whether it refers to the label `size`, which a cluster may lack.
    pub uses_size: bool,
    pub policy: Value,
    pub is_deleted: bool,
}

impl Authored {
    pub fn resolve(&self) -> (Policy, Arc<Template>) {
        let size = if self.uses_size {
            "${cluster.labels.size}"
        } else {
            "any"
        };
        let data = json!({ "image": self.image, "size": size, "cluster": "${cluster.name}" });
        let mut resources = vec![
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "c" }, "data": data }),
        ];
        resources.extend(self.has_instance.then(|| json!({ "apiVersion": "fleetward.io/v1alpha1", "kind": "ManifestSet", "metadata": { "name": "inner" } })));
        let mut spec = self.policy.clone();
        spec["resources"] = resources.into();
        let Spec { policy, declared } = Spec::parse(&json!({ "spec": spec }).to_string()).unwrap();
        let setting = Setting {
            namespace: "ns".into(),
            name: "r".into(),
            kinds: [crate::SET].into(),
        };
        (
            policy,
            Template::new(
                Content {
                    declared,
                    ..Content::default()
                },
                setting.into(),
            )
            .unwrap()
            .into(),
        )
    }
}

/// What a cluster runs, or is to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub image: usize,
    pub size: String,
    pub cluster: String,
    pub has_instance: bool,
}

impl Workload {
    pub fn of(write: &Write, templates: &Templates, state: &State) -> Option<Self> {
        let Change::Put(given, _) = &write.change else {
            return None;
        };
        let template = &templates[&state.revision(given.revision).unwrap().digest];
        let resources = template.deliver(&given.labels, false).unwrap().spec["resources"].take();
        let data = &resources[0]["data"];
        Some(Self {
            image: data["image"].as_u64().unwrap().try_into().unwrap(),
            size: data["size"].as_str().unwrap().into(),
            cluster: data["cluster"].as_str().unwrap().into(),
            has_instance: resources.get(1).is_some(),
        })
    }
}

#[derive(Clone, Debug)]
pub struct StoredSet {
    pub uid: u64,
    pub generation: i64,
    pub stamp: Stamp,
    pub spec: Workload,
    pub is_edited: bool,
    /// It is being deleted, and whether its objects go too.
    pub deletion: Option<bool>,
}

impl StoredSet {
    fn metadata(&self) -> SetMetadata {
        let parts = [
            self.uid.to_string(),
            self.generation.to_string(),
            json!(self.stamp).to_string(),
        ];
        SetMetadata {
            uid: self.uid.to_string(),
            generation: self.generation,
            version: Version(stable_hash(&[&parts[0], &parts[1], &parts[2]])),
            is_terminating: self.deletion.is_some(),
            stamp: Some(self.stamp.clone()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Well,
    Unreachable,
    WorkerDead,
    Paused,
    NamespaceMissing,
    LabelsUnknown,
    OutOfTheFleet,
}

/// One member. Its index is its identity.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: ClusterName,
    pub env: &'static str,
    pub size: Option<u8>,
    pub condition: Condition,
    pub set: Option<StoredSet>,
    pub running: Option<(Workload, Timestamp)>,
    /// What its worker has sent last.
    pub summary: Summary,
}

impl Member {
    /// Returns whether the write has landed.
    pub fn receive(
        &mut self,
        write: &Write,
        spec: Option<Workload>,
        new_uid: u64,
        checks_version: bool,
    ) -> bool {
        let version = self
            .set
            .as_ref()
            .map_or(Version::ABSENT, |it| it.metadata().version);
        if matches!(
            self.condition,
            Condition::Unreachable | Condition::NamespaceMissing
        ) || (checks_version && version != write.over)
        {
            return false;
        }
        match (&write.change, spec, &mut self.set) {
            (Change::Put(_, stamp), Some(spec), Some(set)) => {
                set.generation += i64::from(set.spec != spec || set.is_edited);
                (set.stamp, set.spec, set.is_edited) = (stamp.clone(), spec, false);
            }
            (Change::Put(_, stamp), Some(spec), set) => {
                *set = Some(StoredSet {
                    uid: new_uid,
                    generation: 1,
                    stamp: stamp.clone(),
                    spec,
                    is_edited: false,
                    deletion: None,
                });
            }
            (Change::Delete, _, Some(set)) => {
                (set.generation, set.deletion) = (set.generation + 1, Some(true));
            }
            _ => return false,
        }
        true
    }

    /// One reconcile by its worker.
    pub fn reconcile(&mut self, qualities: &[Quality], now: Timestamp) {
        let is_served = !matches!(
            self.condition,
            Condition::Unreachable
                | Condition::WorkerDead
                | Condition::Paused
                | Condition::OutOfTheFleet
        );
        let Some(set) = self.set.clone().filter(|_| is_served) else {
            return;
        };
        if let Some(takes_objects) = set.deletion {
            self.set = None;
            self.running.take_if(|_| takes_objects);
            return;
        }
        let is_new = !set.is_edited && self.running.as_ref().is_none_or(|it| it.0 != set.spec);
        if is_new {
            self.running = Some((set.spec, now));
        }
        let (state, reason) = match () {
            () if set.is_edited => (Health::Failed, Reason::Edited),
            () if !is_new && self.is_healthy(qualities, now) => (Health::Ready, Reason::Complete),
            () => (Health::Progressing, Reason::Progressing),
        };
        self.summary = Summary {
            uid: set.uid.to_string(),
            state,
            reason: reason.into(),
            observed_generation: set.generation,
            ..Summary::queued(now)
        };
    }

    pub fn is_healthy(&self, qualities: &[Quality], now: Timestamp) -> bool {
        self.running
            .as_ref()
            .is_some_and(|(workload, since)| match qualities[workload.image] {
                Quality::Good => true,
                Quality::Bad => false,
                Quality::BadInProd => self.env != "prod",
                Quality::BadInOneCluster => !self.name.as_str().starts_with("c7"),
                Quality::FailsLate => now < *since + FUSE,
            })
    }

    /// How a hub sees it, if this is what its watch has shown and `summary` what a worker has sent.
    pub fn seen(&self, index: usize, summary: &Summary, is_identified: bool) -> Option<Cluster> {
        let access = match self.condition {
            Condition::OutOfTheFleet => return None,
            Condition::Unreachable => Access::Unreachable("it does not answer".into()),
            Condition::NamespaceMissing => {
                Access::Barred("its namespace is another tenant's".into())
            }
            _ => Access::Open,
        };
        let state = match self.condition {
            Condition::WorkerDead => Health::Unknown,
            Condition::Paused => Health::Paused,
            _ => summary.state,
        };
        let labels = [
            (NAME_LABEL, self.name.to_string()),
            ("env", self.env.into()),
        ]
        .into_iter()
        .chain(self.size.map(|it| ("size", it.to_string())));
        let set = self.set.as_ref().filter(|_| access == Access::Open);
        Some(Cluster {
            name: self.name.clone(),
            identity: is_identified.then(|| index.to_string().into()),
            labels: match self.condition {
                Condition::LabelsUnknown => Err("the list has failed".into()),
                _ => Ok(Arc::new(
                    labels.map(|(key, value)| (key.into(), value)).collect(),
                )),
            },
            set: set.map(|it| {
                Set::new(
                    it.metadata().into(),
                    &Summary {
                        state,
                        ..summary.clone()
                    },
                )
            }),
            access,
            write_error: None,
            confirmed_at: None,
        })
    }
}

/// What the home stores, besides the rollout itself.
#[derive(Clone, Default)]
pub struct Home {
    pub state: Option<State>,
    pub templates: Templates,
    /// Counts the writes of `state`.
    pub version: u64,
}
