//! What a live reconcile or a dry run does before it first asks the driver.

use std::collections::BTreeMap;

use fleetward_driver::{
    Readiness, Record,
    halt::Need,
    reconcile::{Interrupt, Observation, Reconcile, secrets_of},
};
use fleetward_model::ObjectRef;

use crate::{
    live::{Live, LiveIo},
    reads, restore,
};

/// An instance of this size is searched for secrets in less time than it takes to wake another thread.
const SMALL_BYTES: usize = 8 << 10;

/// Completes the record, and loads what is known to matter. Returns how the instance is doing, if
/// the driver cannot be asked yet.
pub(crate) async fn prepare(
    run: &mut Reconcile<impl LiveIo>,
) -> Result<Option<Readiness>, Interrupt> {
    match Record::of_predecessor(&run.known.instance) {
        Err(newer) => return Ok(Some(newer.into())),
        Ok(Some((predecessor, record))) => {
            if let Some(waiting) = restore::succeed(run, &predecessor, record).await? {
                return Ok(Some(waiting));
            }
        }
        Ok(None) => {
            let (live, known) = (run.io.live(), &mut run.known);
            let (copy, uid) = (live.record_copy(&known.instance), known.instance.uid());
            (copy.read_lists(uid, &mut known.record, live.is_forced())).await?;
        }
    }
    let (live, known) = (run.io.live(), &mut run.known);
    known.snapshot.applied_before = &known.record.children - &live.job.unfinished.unmade;

    let (instance, record) = (known.instance.clone(), known.record.clone());
    let kind = run.kind.clone();
    let finding = move || secrets_of(&kind, &instance, &record);
    let secrets = if known.instance.json().len() <= SMALL_BYTES {
        Some(finding())
    } else {
        let finding = (live.shared.settings.pool).run(&live.job, &known.instance, finding);
        live.job.stop.run_until_cancelled(finding).await.flatten()
    };
    *run.secrets.write() = secrets.ok_or(Interrupt::Stopped)?;

    find_left_behind(live, known).await?;
    run.io.reveal(known);
    let mut to_read = take_from_cache(live, known);
    to_read.retain(|child| live.access.confinement.may_touch(child).is_ok());
    run.load(to_read.into_iter().map(Need::Read).collect())
        .await?;
    Ok(None)
}

/// Adds what the instance looked at last time to the snapshot. Returns the children that have to be
/// read all the same.
fn take_from_cache(live: &Live, known: &mut Observation) -> Vec<ObjectRef> {
    known.snapshot.add_served(live.shared.discovery.known());
    let (cache, key, snapshot) = (live.shared.cache.lock(), &live.job.key, &mut known.snapshot);
    for query in cache.metadata.asked_by(key) {
        if let Some(found) = cache.matches(query) {
            snapshot.add_metadata_query(query.clone(), found);
        }
    }
    if live.is_forced() {
        // The cache only says where to look.
        let children = cache.children.owned_by(known.instance.uid());
        return children.cloned().collect();
    }
    let usable = cache
        .inputs_of(key)
        .filter(|(query, _)| live.access.may_use_cache(query));
    snapshot.inputs.extend(usable);
    // Names that someone else held last time. Creating them again would only be refused.
    (known.record.children.iter())
        .filter(|child| !snapshot.children.contains_key(child))
        .filter(|child| cache.inputs.is_reading(key, &(*child).clone().into()))
        .cloned()
        .collect()
}

/// Finds the recorded children that are out of bounds and still provably the instance's. Only
/// what has the label of its slot is read for that.
async fn find_left_behind(live: &Live, known: &mut Observation) -> Result<(), Interrupt> {
    if known.instance.is_terminating() {
        return Ok(());
    }
    let (api, mut owned) = (live.access.to_instance(), BTreeMap::new());
    let recorded = known.record.children.iter();
    for child in recorded.filter(|it| live.access.confinement.may_touch(it).is_err()) {
        let kind = &child.kind;
        if !owned.contains_key(kind) {
            let finding = reads::owned(
                &live.shared,
                api,
                &known.instance,
                kind,
                live.job.generation,
            );
            let found = live.job.stop.run_until_cancelled(finding).await;
            match found.ok_or(Interrupt::Stopped)? {
                Err(error) if error.is_outage() => return Err(error.into()),
                found => owned.insert(kind, found.unwrap_or_default()),
            };
        }
        if !owned[kind].contains(child) {
            // This one has the instance refused.
            break;
        }
        known.snapshot.left_behind.insert(child.clone());
    }
    Ok(())
}
