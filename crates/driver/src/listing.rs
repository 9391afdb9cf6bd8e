//! Reads a spec's `manifests`, for drivers whose instances list complete objects.

use std::collections::{BTreeMap, BTreeSet};

use fleetward_model::{GroupKind, Object, ObjectRef, Reason, State, crd};
use serde_json::Value;

use crate::{Child, Context, Halt, Invalid, MetadataQuery, Query, Readiness};

/// One object that an instance lists.
pub struct Entry {
    position: usize,
    /// Names it, without a namespace that its kind does not have.
    pub reference: ObjectRef,
    /// As it is listed.
    pub manifest: Value,
    /// Why it cannot be applied, if the cluster does not serve its kind in its version.
    pub unserved: Option<Readiness>,
}

impl Entry {
    /// Its place in the spec.
    pub fn path(&self) -> String {
        path(self.position)
    }
}

fn path(position: usize) -> String {
    format!("spec.manifests[{position}]")
}

/// The objects that the instance lists, in their order. One that is listed twice keeps its first place
/// and has its last content, which is what applying both would come to.
pub fn read(context: &Context<'_>) -> Result<Vec<Entry>, Halt> {
    let manifests = manifests(context.instance.spec()?)?;
    let defined: BTreeMap<GroupKind, bool> = manifests.iter().filter_map(crd::defined_by).collect();
    let mut entries: Vec<Entry> = Vec::new();
    let mut places = BTreeMap::new();
    for (position, manifest) in manifests.into_iter().enumerate() {
        let mut reference = name(position, &manifest)?;
        let listed_scope = defined.get(&reference.kind).copied();
        let served_scope = context.is_namespaced(&reference.kind)?;
        match listed_scope.or(served_scope) {
            // Parents put their target namespace on some of these, and the server ignores it.
            Some(false) => reference.namespace = None,
            Some(true) if reference.namespace.is_none() => {
                let field = format!("{}.metadata.namespace", path(position));
                let problem = format!("is required, since a {} has one", reference.kind);
                return Err(Invalid::new(field, problem).into());
            }
            _ => {}
        }
        let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
        let version = api_version.rsplit('/').next().unwrap_or_default();
        let is_served = served_scope.is_some() && context.serves_kind(&reference.kind, version)?;
        let unserved = (!is_served).then(|| {
            let (path, kind) = (
                path(position),
                format!("{} in {api_version}", reference.kind.kind),
            );
            if listed_scope.is_some() {
                let message = format!("{path}: waiting for the cluster to serve {kind}");
                Readiness::new(State::Progressing, Reason::AwaitingCrd, message)
            } else {
                let message = format!("{path}: the cluster does not serve {kind}");
                Readiness::new(State::Failed, Reason::NotServed, message)
            }
        });
        let place = *places.entry(reference.clone()).or_insert(entries.len());
        let entry = Entry {
            position,
            reference,
            manifest,
            unserved,
        };
        match entries.get_mut(place) {
            Some(earlier) => *earlier = entry,
            None => entries.push(entry),
        }
    }
    if entries.iter().any(|entry| entry.unserved.is_some()) {
        // So that a new CRD wakes the instance.
        context.metadata_query(MetadataQuery::of(crd::CRDS.kind))?;
    }
    Ok(entries)
}

fn manifests(mut spec: Value) -> Result<Vec<Value>, Invalid> {
    match spec.get_mut("manifests").map(Value::take) {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::Array(manifests)) => Ok(manifests),
        Some(_) => Err(Invalid::new("spec.manifests", "must be a list of objects")),
    }
}

fn name(position: usize, manifest: &Value) -> Result<ObjectRef, Invalid> {
    if !manifest.is_object() {
        return Err(Invalid::new(path(position), "must be an object"));
    }
    Child::reference_in(manifest).map_err(|invalid| invalid.within(&path(position)))
}

/// Whether there is another instance of this kind, which is not being deleted.
pub fn has_peers(context: &Context<'_>) -> Result<bool, Halt> {
    let query = MetadataQuery::of(context.instance.resource.kind.clone());
    let mut peers = context.metadata_query(query)?.values();
    Ok(peers.any(|it| it.uid != context.instance.uid() && !it.terminating))
}

/// What such instances list, as far as it can be read. They are large, so read it only to delete.
pub struct Listed(BTreeSet<ObjectRef>);

impl Listed {
    /// Reads it.
    pub fn by_peers(context: &Context<'_>) -> Result<Self, Halt> {
        let instance = context.instance;
        let all = context.inputs(Query::all(instance.resource.kind.clone(), None))?;
        let peers = (all.iter()).filter(|it| it.uid() != instance.uid() && !it.is_terminating());
        let lists = (peers.flat_map(Object::decode::<Value>))
            .flat_map(|mut it| manifests(it["spec"].take()));
        Ok(Self(lists.flatten().flat_map(|it| name(0, &it)).collect()))
    }

    /// Whether one of them lists `object`.
    pub fn includes(&self, object: &ObjectRef) -> bool {
        // A cluster-scoped object may be listed with a namespace.
        let is_it = |listed: &ObjectRef| listed.kind == object.kind && listed.name == object.name;
        self.0.contains(object) || (object.namespace.is_none() && self.0.iter().any(is_it))
    }
}
