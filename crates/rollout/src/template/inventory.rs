//! The objects of a set whose loss matters most, and what a change would drop of them.

use std::collections::BTreeSet;

use fleetward_manifests::kinds::Role;
use fleetward_model::{ObjectRef, Resource, digest};

/// A set's instances and workloads.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Inventory {
    pub instances: BTreeSet<ObjectRef>,
    workloads: BTreeSet<ObjectRef>,
}

impl Inventory {
    /// Of the `listed` objects of a set in `namespace`. `kinds` are those of instances.
    pub fn new<'a>(
        listed: impl Iterator<Item = &'a ObjectRef>,
        namespace: &str,
        kinds: &[Resource],
    ) -> Self {
        let mut inventory = Self::default();
        for object in listed {
            let instance = kinds.iter().find(|it| it.kind == object.kind);
            let list = match instance {
                Some(_) => &mut inventory.instances,
                None if Role::of(&object.kind) == Role::Workload => &mut inventory.workloads,
                None => continue,
            };
            let namespace = object.namespace.as_deref().unwrap_or(namespace);
            let namespace = instance.is_none_or(|it| it.namespaced).then_some(namespace);
            list.insert(object.kind.clone().object(namespace, &object.name));
        }
        inventory
    }

    /// What going on to `next` would drop, as far as that needs an approval: any instance, and the
    /// workloads if they are most of them.
    pub fn dropped_by(&self, next: &Self) -> BTreeSet<String> {
        let mut workloads: Vec<_> = self.workloads.difference(&next.workloads).collect();
        if workloads.len() * 2 <= self.workloads.len() {
            workloads.clear();
        }
        let dropped = self.instances.difference(&next.instances).chain(workloads);
        dropped.map(ToString::to_string).collect()
    }

    /// Tells it from others.
    pub fn digest(&self) -> String {
        digest(serde_json::json!([self.instances, self.workloads]).to_string())
    }
}
