//! Reads `spec.manifests`.

use std::collections::BTreeMap;

use fleetward_driver::{Child, Context, GroupKind, Halt, Invalid, ObjectRef};
use serde_json::Value;

use crate::kinds;

/// One object that a set lists.
pub struct Entry {
    /// Its index in `spec.manifests`.
    pub position: usize,
    pub reference: ObjectRef,
    /// As it is listed.
    pub manifest: Value,
    pub service: Service,
}

/// Whether the cluster serves an entry's kind, in the version that it is written in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Served,
    /// Not yet, but the set lists its CRD.
    Expected,
    Missing,
}

impl Entry {
    pub fn path(&self) -> String {
        path(self.position)
    }
}

fn path(position: usize) -> String {
    format!("spec.manifests[{position}]")
}

/// The objects that the set lists, in their order. One that is listed twice keeps its first place
/// and has its last content, which is what applying both would come to.
pub fn read(context: &Context<'_>) -> Result<Vec<Entry>, Halt> {
    let manifests = manifests(context.instance.spec()?)?;
    let defined: BTreeMap<GroupKind, bool> = manifests.iter().filter_map(definition).collect();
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
        let service = match listed_scope {
            _ if served_scope.is_some() && context.serves_kind(&reference.kind, version)? => {
                Service::Served
            }
            Some(_) => Service::Expected,
            None => Service::Missing,
        };
        let place = *places.entry(reference.clone()).or_insert(entries.len());
        let entry = Entry {
            position,
            reference,
            manifest,
            service,
        };
        match entries.get_mut(place) {
            Some(earlier) => *earlier = entry,
            None => entries.push(entry),
        }
    }
    Ok(entries)
}

/// The names in the spec of any set, as far as they can be read.
pub fn names(spec: Value) -> Vec<ObjectRef> {
    let manifests = manifests(spec).unwrap_or_default();
    let names = manifests.iter().map(|manifest| name(0, manifest));
    names.flatten().collect()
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

/// The kind that a CRD defines, and whether it is namespaced.
fn definition(manifest: &Value) -> Option<(GroupKind, bool)> {
    if Child::reference_in(manifest).ok()?.kind != kinds::CRD {
        return None;
    }
    let spec = &manifest["spec"];
    let kind = GroupKind {
        group: spec["group"].as_str()?.to_owned().into(),
        kind: spec["names"]["kind"].as_str()?.to_owned().into(),
    };
    Some((kind, spec["scope"] != "Cluster"))
}
