//! The results of slow computations, such as making a key.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use fleetward_driver::snapshot::Prepared;
use fleetward_model::InstanceKey;

/// The results that instances are asking for.
#[derive(Default)]
pub(crate) struct Preparations(HashMap<InstanceKey, Results>);

#[derive(Default)]
struct Results {
    /// A later instance of the same name must not inherit them.
    uid: String,
    by_name: BTreeMap<String, Arc<OnceLock<Prepared>>>,
}

impl Preparations {
    /// Drops the results for `reader` that are not in `wanted`, and the work not yet begun on them.
    pub fn retain(&mut self, reader: &InstanceKey, wanted: &BTreeSet<String>) {
        if wanted.is_empty() {
            self.0.remove(reader);
        } else if let Some(results) = self.0.get_mut(reader) {
            results.by_name.retain(|name, _| wanted.contains(name));
        }
    }

    /// The cell for the result named `name`, and whether it is new, so that the work is yet to begin.
    pub fn cell(
        &mut self,
        reader: &InstanceKey,
        uid: &str,
        name: &str,
    ) -> (Arc<OnceLock<Prepared>>, bool) {
        let results = self.0.entry(reader.clone()).or_default();
        if results.uid != uid {
            results.uid = uid.into();
            results.by_name.clear();
        }
        let is_new = !results.by_name.contains_key(name);
        let cell = results.by_name.entry(name.into()).or_default();
        (cell.clone(), is_new)
    }
}
