//! Slow computations, such as making a key, which run outside reconciles and off the async threads.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use fleetward_model::InstanceKey;
use tokio::task::spawn_blocking;

use super::{Shared, job::Trigger};
use crate::{Instance, decide::context::Prepared};

/// The results that instances are asking for.
#[derive(Default)]
pub(super) struct Preparations(HashMap<InstanceKey, Results>);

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
}

/// The result named `name`. Starts `work` the first time, and wakes `reader` when it is done.
pub(super) fn read(
    shared: &Arc<Shared>,
    reader: &InstanceKey,
    instance: &Instance,
    name: &str,
    work: fn() -> String,
) -> Prepared {
    let mut preparations = shared.preparations.lock();
    let results = preparations.0.entry(reader.clone()).or_default();
    if results.uid != instance.uid() {
        results.uid = instance.uid().into();
        results.by_name.clear();
    }
    if let Some(result) = results.by_name.get(name) {
        return result.get().cloned().unwrap_or(Prepared::Pending);
    }

    let result = Arc::downgrade(results.by_name.entry(name.into()).or_default());
    let (engine, reader) = (shared.clone(), reader.clone());
    shared.spawn(async move {
        let tenant = engine.shard.lock().tenant_of(&reader);
        let _turn = engine.settings.pool.preparing.take(&tenant, &reader).await;
        if let Some(result) = result.upgrade() {
            let outcome = spawn_blocking(work).await;
            result.get_or_init(|| outcome.map_or(Prepared::Panicked, Prepared::Done));
            engine.update(|shard| shard.wake(&reader, Trigger::Input));
        }
    });
    Prepared::Pending
}
