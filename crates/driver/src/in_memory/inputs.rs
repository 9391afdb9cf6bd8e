//! The objects that an imaginary cluster holds for drivers to read.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_model::{GroupKind, Object, ObjectRef, crd::CRDS};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Child, Invalid, MetadataMatches, MetadataQuery, Query};

/// Objects for drivers to read. Many clusters can [share](crate::InMemoryCluster::share) them, and each
/// pays only for those that it asks for.
#[derive(Default)]
pub struct SharedInputs {
    pub(super) objects: BTreeMap<ObjectRef, Object>,
    /// Whether each kind that a CRD among them defines has namespaces.
    pub(super) scopes: BTreeMap<GroupKind, bool>,
    metadata_queries: Mutex<BTreeMap<MetadataQuery, Arc<MetadataMatches>>>,
}

impl SharedInputs {
    /// Adds or replaces an object.
    pub fn add(&mut self, manifest: &Value) -> Result<(), Invalid> {
        let (reference, spec) = (Child::reference_in(manifest)?, &manifest["spec"]);
        if reference.kind == CRDS.kind
            && let Some((group, kind)) = spec["group"].as_str().zip(spec["names"]["kind"].as_str())
        {
            let (group, kind) = (group.to_owned().into(), kind.to_owned().into());
            let is_namespaced = spec["scope"] != "Cluster";
            self.scopes.insert(GroupKind { group, kind }, is_namespaced);
        }
        self.objects.insert(reference, to_object(manifest)?);
        self.metadata_queries.get_mut().clear();
        Ok(())
    }

    pub(super) fn find(&self, query: &Query) -> impl Iterator<Item = (&ObjectRef, &Object)> {
        // Objects are in the order of kind, namespace and name, so those of one query are adjacent.
        let first = ObjectRef {
            kind: query.kind.clone(),
            namespace: query.namespace.clone(),
            name: query.name.clone().unwrap_or_default(),
        };
        let onwards = self.objects.range(first..);
        onwards.take_while(|(name, _)| query.finds(name))
    }

    pub(super) fn metadata_query(&self, metadata_query: &MetadataQuery) -> Arc<MetadataMatches> {
        let search = || {
            let query = Query {
                kind: metadata_query.kind.clone(),
                namespace: None,
                name: None,
            };
            let found = self.find(&query);
            let sighted =
                found.filter_map(|(name, it)| Some((name.clone(), metadata_query.find_in(it)?)));
            Arc::new(sighted.collect())
        };
        let mut metadata_queries = self.metadata_queries.lock();
        metadata_queries
            .entry(metadata_query.clone())
            .or_insert_with(search)
            .clone()
    }
}

pub(super) fn to_object(manifest: &Value) -> Result<Object, Invalid> {
    Object::try_from(manifest).map_err(|error| Invalid::new(error.field, error.problem))
}
