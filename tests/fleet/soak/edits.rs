//! A restless user, who edits one namespace at random and knows exactly what should be in it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use rand::{
    RngExt, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};
use serde_json::{Value, json};
use tokio::{sync::RwLock, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{Tally, convergence};
use crate::support::{Space, backup, eventually, jaeger, production, until};

const INSTANCES: u32 = 6;
const PAUSE: Duration = Duration::from_millis(400);

/// The kinds of the children that get meddled with, and what their names add to their instance's.
/// No instance has all of them.
const CHILDREN: [(&str, &str); 8] = [
    ("ServiceAccount", ""),
    ("ConfigMap", "-sampling-configuration"),
    ("Service", "-collector"),
    ("Service", "-query"),
    ("Deployment", ""),
    ("Deployment", "-collector"),
    ("DaemonSet", "-agent-daemonset"),
    ("Ingress", "-query"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    InstanceCreated,
    SpecChanged,
    InstanceDeleted,
    /// Deleted and at once created again, while its old children are still there.
    InstanceReplaced,
    /// Backed up, lost with its children, and restored with them in a random order.
    InstanceRestored,
    ChildDeleted,
    ChildChanged,
}

/// What can happen to an instance that exists, and how likely each is.
const ODDS: [(Edit, u32); 6] = [
    (Edit::SpecChanged, 6),
    (Edit::InstanceDeleted, 1),
    (Edit::InstanceReplaced, 1),
    (Edit::InstanceRestored, 2),
    (Edit::ChildDeleted, 6),
    (Edit::ChildChanged, 6),
];

pub struct Editor {
    pub space: Space,
    /// The spec of every instance that should exist, by name.
    pub specs: BTreeMap<String, Value>,
    /// The edits that found their object.
    pub edits: Tally<Edit>,
    rng: StdRng,
    /// Held for each edit, so that no backup of etcd has half of one.
    etcd: Arc<RwLock<()>>,
}

impl Editor {
    /// Creates the first instances in `space`.
    pub async fn populate(space: Space, etcd: Arc<RwLock<()>>, seed: u64) -> Self {
        let mut editor = Self {
            space,
            specs: BTreeMap::new(),
            edits: Tally::default(),
            rng: StdRng::seed_from_u64(seed),
            etcd,
        };
        for n in 0..INSTANCES {
            editor.apply(&instance_name(n)).await;
        }
        editor
    }

    /// Keeps editing until `over`. No edit is left half done.
    pub async fn edit_until(&mut self, over: &CancellationToken) {
        while over.run_until_cancelled(sleep(PAUSE)).await.is_some() {
            let name = instance_name(self.rng.random_range(0..INSTANCES));
            let edit = if self.specs.contains_key(&name) {
                let odds = ODDS.choose_weighted(&mut self.rng, |(_, weight)| *weight);
                odds.unwrap().0
            } else {
                Edit::InstanceCreated
            };
            let _editing = self.etcd.clone().read_owned().await;
            if self.make(edit, &name).await {
                self.edits.count(edit);
            }
        }
    }

    /// Brings the instances back to what was last asked for, in case etcd was restored since. It
    /// changes no child, and no instance that is as it should be.
    pub async fn redo_lost_edits(&self) {
        for name in (0..INSTANCES).map(instance_name) {
            if let Some(spec) = self.specs.get(&name) {
                self.put(&name, spec).await;
            } else {
                let awaits = async || self.awaits_restore(&name).await;
                until("its children are back", awaits, |it| !it).await;
                self.delete("Jaeger", &name).await;
            }
        }
    }

    /// Returns whether there was an object to edit.
    async fn make(&mut self, edit: Edit, instance: &str) -> bool {
        let (kind, suffix) = *CHILDREN.choose(&mut self.rng).unwrap();
        let child = format!("{instance}{suffix}");
        match edit {
            // It would wait minutes for the child, or leave behind those that are not its own yet.
            Edit::ChildDeleted | Edit::InstanceDeleted | Edit::InstanceReplaced
                if self.awaits_restore(instance).await =>
            {
                false
            }
            Edit::InstanceCreated | Edit::SpecChanged => self.apply(instance).await,
            Edit::InstanceDeleted => {
                self.specs.remove(instance);
                self.delete("Jaeger", instance).await
            }
            Edit::InstanceReplaced => {
                self.delete("Jaeger", instance).await;
                self.apply(instance).await
            }
            Edit::InstanceRestored => self.restore(instance).await,
            Edit::ChildDeleted => self.delete(kind, &child).await,
            Edit::ChildChanged => {
                let damage = Patch::Merge(random_damage(kind, &mut self.rng));
                // One writer that keeps coming back would count as a fight.
                let params = PatchParams {
                    field_manager: Some(self.rng.random::<u32>().to_string()),
                    ..PatchParams::default()
                };
                let api = self.space.api(kind);
                insist(&child, async || api.patch(&child, &params, &damage).await).await
            }
        }
    }

    async fn apply(&mut self, name: &str) -> bool {
        let spec = random_spec(&mut self.rng);
        let was_put = self.put(name, &spec).await;
        self.specs.insert(name.into(), spec);
        was_put
    }

    async fn put(&self, name: &str, spec: &Value) -> bool {
        let (api, params) = (self.space.api("Jaeger"), PostParams::default());
        let new = serde_json::from_value(jaeger(name, spec)).unwrap();
        let put = async || match api.get_opt(name).await? {
            Some(mut live) => {
                live.data["spec"] = spec.clone();
                api.replace(name, &params, &live).await
            }
            None => api.create(&params, &new).await,
        };
        insist(name, put).await
    }

    async fn restore(&mut self, name: &str) -> bool {
        let read = async || convergence::list(&self.space).await;
        let mut objects = eventually("the namespace is read", read).await;
        let Some(instance) = objects.get(&format!("Jaeger/{name}")).cloned() else {
            return false;
        };
        let uid = &instance["metadata"]["uid"];
        objects.retain(|_, it| it["metadata"]["ownerReferences"][0]["uid"] == *uid);
        let record = instance["metadata"]["annotations"]["fleetward.io/record"].as_str();
        let record: Value = serde_json::from_str(record.unwrap_or("null")).unwrap();
        let children = record["children"].as_array().map_or(0, Vec::len);
        if record["uid"] != *uid || objects.len() != children {
            return false;
        }
        let mut objects: Vec<Value> = [instance]
            .into_iter()
            .chain(objects.into_values())
            .collect();
        for object in &objects {
            let (kind, name) = (object["kind"].as_str(), object["metadata"]["name"].as_str());
            self.delete(kind.unwrap(), name.unwrap()).await;
        }
        objects.shuffle(&mut self.rng);
        for object in objects.into_iter().map(backup::of) {
            let create = async || match backup::restore(&self.space, &object).await {
                Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
                other => other.map(drop),
            };
            eventually("an object is restored", create).await;
        }
        true
    }

    /// Whether the instance has restored children that it has yet to take back.
    async fn awaits_restore(&self, name: &str) -> bool {
        let read = async || convergence::list(&self.space).await;
        let objects = eventually("the namespace is read", read).await;
        objects.values().any(|it| {
            let metadata = &it["metadata"];
            let is_child =
                it["kind"] != "Jaeger" && metadata["name"].as_str().unwrap().starts_with(name);
            is_child && metadata["ownerReferences"].is_null()
        })
    }

    async fn delete(&self, kind: &str, name: &str) -> bool {
        let (api, params) = (self.space.api(kind), DeleteParams::background());
        insist(name, async || api.delete(name, &params).await).await
    }
}

/// Repeats a request about the object `name` until it has a definite answer, and returns whether
/// the object was there. A request that failed may have been stored, so moving on would leave the
/// model in doubt.
async fn insist<T>(name: &str, request: impl AsyncFn() -> kube::Result<T>) -> bool {
    eventually("the API server takes an edit", async || {
        match request().await {
            Ok(_) => Ok(true),
            // A server that is starting also says 404 of a kind that it does not serve yet.
            Err(kube::Error::Api(status))
                if status.code == 404
                    && status.details.as_ref().is_some_and(|it| it.name == name) =>
            {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    })
    .await
}

fn instance_name(n: u32) -> String {
    format!("app{n:02}")
}

/// A spec that varies in which children it asks for, and in what they hold.
fn random_spec(rng: &mut StdRng) -> Value {
    let mut spec = if rng.random() {
        production()
    } else {
        json!({})
    };
    spec["ingress"] = json!({ "enabled": rng.random::<bool>() });
    spec["sampling"]["options"]["default_strategy"] =
        json!({ "type": "ratelimiting", "param": rng.random::<u16>() });
    if rng.random_ratio(1, 3) {
        spec["agent"] = json!({ "strategy": "DaemonSet" });
    }
    spec
}

/// A merge patch that changes only what Fleetward manages, and must therefore put back.
fn random_damage(kind: &str, rng: &mut StdRng) -> Value {
    if rng.random_ratio(1, 4) {
        // This hides the child from its owner's watch.
        return json!({ "metadata": { "labels": { "fleetward.io/slot": null } } });
    }
    match kind {
        "ConfigMap" => json!({ "data": { "sampling": "damaged" } }),
        "Service" => json!({ "spec": { "selector": { "app": "damaged" } } }),
        "DaemonSet" | "Deployment" => {
            json!({ "spec": { "template": { "spec": { "enableServiceLinks": true } } } })
        }
        _ => json!({ "metadata": { "labels": { "app": "damaged" } } }),
    }
}
