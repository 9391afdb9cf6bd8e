//! The objects that an imaginary cluster holds for drivers to read.

use std::{collections::BTreeMap, sync::Arc};

use fleetward_model::{GroupKind, Object, ObjectRef, crd::CRDS};
use parking_lot::Mutex;
use serde_json::Value;

use super::to_object;
use crate::{Child, Invalid, Query, Sightings, Survey};

/// Objects for drivers to read. Many rehearsals can [share](crate::Rehearsal::share) them, and each
/// pays only for those that it asks for.
#[derive(Default)]
pub struct RehearsalInputs {
    pub(super) objects: BTreeMap<ObjectRef, Object>,
    /// Whether each kind that a CRD among them defines has namespaces.
    pub(super) scopes: BTreeMap<GroupKind, bool>,
    surveys: Mutex<BTreeMap<Survey, Arc<Sightings>>>,
}

impl RehearsalInputs {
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
        self.surveys.get_mut().clear();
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

    pub(super) fn survey(&self, survey: &Survey) -> Arc<Sightings> {
        let search = || {
            let query = Query {
                kind: survey.kind.clone(),
                namespace: None,
                name: None,
            };
            let found = self.find(&query);
            let sighted = found.filter_map(|(name, it)| Some((name.clone(), survey.sight(it)?)));
            Arc::new(sighted.collect())
        };
        let mut surveys = self.surveys.lock();
        surveys.entry(survey.clone()).or_insert_with(search).clone()
    }
}
