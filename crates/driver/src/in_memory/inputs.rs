//! The objects that an imaginary cluster holds for drivers to read.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_model::{GroupKind, Object, ObjectRef, crd};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Child, Invalid, MetadataMatches, MetadataQuery, Query, child::encode_string_data};
use fleetward_model::release::SECRET;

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
        let reference = Child::reference_in(manifest)?;
        self.scopes.extend(crd::defined_by(manifest));
        let mut stored = manifest.clone();
        if reference.kind == SECRET {
            encode_string_data(&mut stored);
        }
        self.objects.insert(reference, to_object(&stored)?);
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

    pub(super) fn metadata_query(&self, query: &MetadataQuery) -> Arc<MetadataMatches> {
        let search = || {
            let all = Query::all(query.kind.clone(), None);
            let matched = |(name, it): (&ObjectRef, _)| Some((name.clone(), query.find_in(it)?));
            Arc::new(self.find(&all).filter_map(matched).collect())
        };
        let mut known = self.metadata_queries.lock();
        known.entry(query.clone()).or_insert_with(search).clone()
    }
}

pub(super) fn to_object(manifest: &Value) -> Result<Object, Invalid> {
    Object::try_from(manifest).map_err(|error| Invalid::new(error.field, error.problem))
}
