//! The results of work in the background, such as making a key or fetching an artifact.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use fleetward_model::InstanceKey;

/// The cells for the results that instances are asking for. Work ends when its cell is dropped.
pub(crate) struct Preparations<Name, Cell>(HashMap<InstanceKey, Results<Name, Cell>>);

struct Results<Name, Cell> {
    /// A later instance of the same name must not inherit them.
    uid: String,
    by_name: BTreeMap<Name, Arc<Cell>>,
}

impl<Name, Cell> Default for Preparations<Name, Cell> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Name: Ord + Clone, Cell: Default> Preparations<Name, Cell> {
    /// Drops the results for `reader` that are not in `wanted`, and the work not yet begun on them.
    pub fn retain(&mut self, reader: &InstanceKey, wanted: &BTreeSet<Name>) {
        if wanted.is_empty() {
            self.0.remove(reader);
        } else if let Some(results) = self.0.get_mut(reader) {
            results.by_name.retain(|name, _| wanted.contains(name));
        }
    }

    /// The cell for the result named `name`, and whether it is new, so that the work is yet to begin.
    pub fn cell(&mut self, reader: &InstanceKey, uid: &str, name: &Name) -> (Arc<Cell>, bool) {
        let empty = || Results {
            uid: uid.into(),
            by_name: BTreeMap::new(),
        };
        let results = self.0.entry(reader.clone()).or_insert_with(empty);
        if results.uid != uid {
            *results = empty();
        }
        let is_new = !results.by_name.contains_key(name);
        let cell = results.by_name.entry(name.clone()).or_default();
        (cell.clone(), is_new)
    }
}
