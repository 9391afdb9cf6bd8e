//! Reads the complete objects that an instance lists.

use std::collections::{BTreeMap, BTreeSet};

use fleetward_model::{GroupKind, Object, ObjectRef, Reason, State, crd};
use serde_json::Value;

use crate::{Child, Context, Halt, Invalid, MetadataQuery, Query, Readiness};

/// In a manifest that was copied from a cluster, these fields of its metadata would make every write fail.
pub const SET_BY_THE_SERVER: &[&str] = &[
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// One object that an instance lists.
pub struct Entry {
    /// Where it is listed, such as `spec.manifests[2]`.
    pub place: String,
    /// Names it, without a namespace that its kind does not have.
    pub reference: ObjectRef,
    /// As it is listed.
    pub manifest: Value,
    /// Why it cannot be applied, if the cluster does not serve its kind in its version.
    pub unserved: Option<Readiness>,
}

fn path(position: usize) -> String {
    format!("spec.manifests[{position}]")
}

/// The objects in `spec.manifests`, in their order. One that is listed twice keeps its first place
/// and has its last content, which is what applying both would come to.
pub fn read(context: &Context<'_>) -> Result<Vec<Entry>, Halt> {
    let listed = (0..).map(path).zip(manifests(context.instance.spec()?)?);
    let (mut entries, mut places) = (Vec::<Entry>::new(), BTreeMap::new());
    for entry in resolve(context, listed.collect())? {
        let place = *places
            .entry(entry.reference.clone())
            .or_insert(entries.len());
        match entries.get_mut(place) {
            Some(earlier) => *earlier = entry,
            None => entries.push(entry),
        }
    }
    Ok(entries)
}

/// Finds out how the cluster serves each of the `listed` objects, which come with their places. One
/// that lacks a namespace gets the instance's.
pub fn resolve(context: &Context<'_>, listed: Vec<(String, Value)>) -> Result<Vec<Entry>, Halt> {
    let defined: BTreeMap<GroupKind, bool> = listed
        .iter()
        .filter_map(|(_, it)| crd::defined_by(it))
        .collect();
    let mut entries = Vec::new();
    for (place, manifest) in listed {
        let mut reference = name(&place, &manifest)?;
        let listed_scope = defined.get(&reference.kind).copied();
        let served_scope = context.is_namespaced(&reference.kind)?;
        match listed_scope.or(served_scope) {
            // Tools put their target namespace on some of these, and the server ignores it.
            Some(false) => reference.namespace = None,
            scope if reference.namespace.is_none() => {
                reference.namespace = context.instance.namespace().map(Into::into);
                if scope.is_some() && reference.namespace.is_none() {
                    let problem = format!("is required, since a {} has one", reference.kind);
                    return Err(Invalid::new("metadata.namespace", problem)
                        .within(&place)
                        .into());
                }
            }
            _ => {}
        }
        let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
        let version = api_version.rsplit('/').next().unwrap_or_default();
        let is_served = served_scope.is_some() && context.serves_kind(&reference.kind, version)?;
        let unserved = (!is_served).then(|| {
            let kind = format!("{} in {api_version}", reference.kind.kind);
            if listed_scope.is_some() {
                let message = format!("{place}: waiting for the cluster to serve {kind}");
                Readiness::new(State::Progressing, Reason::AwaitingCrd, message)
            } else {
                let message = format!("{place}: the cluster does not serve {kind}");
                Readiness::new(State::Failed, Reason::NotServed, message)
            }
        });
        entries.push(Entry {
            place,
            reference,
            manifest,
            unserved,
        });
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

/// The object that `manifest`, which is listed at `place`, names.
pub fn name(place: &str, manifest: &Value) -> Result<ObjectRef, Invalid> {
    if !manifest.is_object() {
        return Err(Invalid::new(place, "must be an object"));
    }
    Child::reference_in(manifest).map_err(|invalid| invalid.within(place))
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
        Ok(Self(lists.flatten().flat_map(|it| name("", &it)).collect()))
    }

    /// Whether one of them lists `object`.
    pub fn includes(&self, object: &ObjectRef) -> bool {
        // A cluster-scoped object may be listed with a namespace.
        let is_it = |listed: &ObjectRef| listed.kind == object.kind && listed.name == object.name;
        self.0.contains(object) || (object.namespace.is_none() && self.0.iter().any(is_it))
    }
}
