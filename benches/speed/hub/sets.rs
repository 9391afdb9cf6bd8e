//! One simulated cluster's ManifestSets. Unlike its other objects, they have generations,
//! preconditions and watch events, since a rollout goes by those.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_driver::patch;
use fleetward_rollout::SET;
use futures::channel::mpsc;
use hyper::{Method, StatusCode};
use serde_json::{Value, json};

/// One version of a set.
pub struct Set {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// As JSON. A hundred thousand parsed ones would take a gigabyte.
    pub spec: String,
    annotations: Value,
    version: u64,
}

impl Set {
    fn metadata(&self) -> Value {
        json!({
            "namespace": self.namespace,
            "name": self.name,
            "uid": self.uid,
            "generation": self.generation,
            "resourceVersion": self.version.to_string(),
            "annotations": self.annotations,
        })
    }

    fn object(&self) -> Value {
        let spec: Value = serde_json::from_str(&self.spec).unwrap();
        json!({ "apiVersion": SET.api_version(), "kind": SET.kind.kind, "metadata": self.metadata(), "spec": spec })
    }

    /// Its line in a watch of metadata. The hub takes `ADDED` for the same.
    pub fn event(&self) -> String {
        let event = json!({ "type": "MODIFIED", "object": { "metadata": self.metadata() } });
        format!("{event}\n")
    }
}

#[derive(Default)]
pub struct Sets {
    /// By namespace and name.
    latest: BTreeMap<(String, String), Arc<Set>>,
    version: u64,
    watchers: Vec<mpsc::UnboundedSender<Arc<Set>>>,
}

impl Sets {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Set>> {
        self.latest.values()
    }

    /// The sets that have changed since the resourceVersion `since`, and then each change.
    pub fn watch(&mut self, since: u64) -> mpsc::UnboundedReceiver<Arc<Set>> {
        let (watcher, changes) = mpsc::unbounded();
        let mut missed: Vec<_> = self.iter().filter(|it| it.version > since).collect();
        missed.sort_by_key(|it| it.version);
        for set in missed {
            watcher.unbounded_send(set.clone()).unwrap();
        }
        self.watchers.retain(|it| !it.is_closed());
        self.watchers.push(watcher);
        changes
    }

    /// Answers a request for `path`, which is what follows the API version.
    pub fn answer(
        &mut self,
        method: &Method,
        path: &str,
        body: &Value,
    ) -> Result<Value, StatusCode> {
        let segments: Vec<_> = path.split('/').collect();
        match (method.as_str(), &*segments) {
            ("GET", [_]) => Ok(self.list()),
            ("GET", [_, namespace, _, name]) => Ok(self.get(namespace, name)?.object()),
            ("POST", [_, namespace, _]) => self.create(namespace, body),
            ("PATCH", [_, namespace, _, name]) => self.merge(namespace, name, body),
            _ => Err(StatusCode::METHOD_NOT_ALLOWED),
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Result<Arc<Set>, StatusCode> {
        let set = self.latest.get(&(namespace.into(), name.into()));
        set.cloned().ok_or(StatusCode::NOT_FOUND)
    }

    fn list(&self) -> Value {
        let item = |set: &Arc<Set>| json!({ "metadata": set.metadata() });
        let items: Vec<_> = self.iter().map(item).collect();
        json!({ "metadata": { "resourceVersion": self.version.to_string() }, "items": items })
    }

    fn create(&mut self, namespace: &str, object: &Value) -> Result<Value, StatusCode> {
        let name = object["metadata"]["name"].as_str().unwrap();
        if self.get(namespace, name).is_ok() {
            return Err(StatusCode::CONFLICT);
        }
        Ok(self.store(Set {
            namespace: namespace.into(),
            name: name.into(),
            uid: format!("00000000-0000-4000-8000-{:012x}", self.version),
            generation: 1,
            spec: object["spec"].to_string(),
            annotations: object["metadata"]["annotations"].clone(),
            version: self.version + 1,
        }))
    }

    fn merge(&mut self, namespace: &str, name: &str, changes: &Value) -> Result<Value, StatusCode> {
        let live = self.get(namespace, name)?;
        let mut object = live.object();
        if changes["metadata"]["resourceVersion"] != object["metadata"]["resourceVersion"] {
            return Err(StatusCode::CONFLICT);
        }
        patch::merge(&mut object, changes);
        let spec = object["spec"].to_string();
        Ok(self.store(Set {
            namespace: namespace.into(),
            name: name.into(),
            uid: live.uid.clone(),
            generation: live.generation + i64::from(spec != live.spec),
            spec,
            annotations: object["metadata"]["annotations"].take(),
            version: self.version + 1,
        }))
    }

    fn store(&mut self, set: Set) -> Value {
        let (key, set) = ((set.namespace.clone(), set.name.clone()), Arc::new(set));
        self.version = set.version;
        self.latest.insert(key, set.clone());
        self.watchers
            .retain(|it| it.unbounded_send(set.clone()).is_ok());
        set.object()
    }
}
