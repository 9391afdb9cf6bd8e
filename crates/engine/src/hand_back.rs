//! Passes a released instance's children to the tool that is to go on with them.

use fleetward_driver::{
    Readiness, Record,
    action::{Action, Order},
    halt::Need,
    reconcile::{Interrupt, Reconcile},
};

use crate::live::Live;

/// Lets go of every child, and then forgets them. Returns what keeps it from that.
pub(crate) async fn hand_back(run: &mut Reconcile<Live>) -> Result<Option<Readiness>, Interrupt> {
    let record = Record::of(&run.known.instance).unwrap_or_default();
    if run.kind.info.successor.is_none() || record == Record::default() {
        return Ok(None);
    }
    let (live, known) = (&run.io, &mut run.known);
    known.record = record;
    let (copy, uid) = (live.record_copy(&known.instance), known.instance.uid());
    copy.read_lists(uid, &mut known.record, true).await?;
    let mut children = known.record.children.clone();
    children.retain(|it| live.access.confinement.may_touch(it).is_ok());
    run.load(children.iter().cloned().map(Need::Read).collect())
        .await?;
    // A write that loses a race reads its child again, and the last of those is a failure.
    loop {
        let (instance, snapshot) = (&run.known.instance, &run.known.snapshot);
        if let Some(failure) = snapshot.failures.values().next() {
            return Ok(Some(failure.clone()));
        }
        let held = children
            .iter()
            .filter(|it| !snapshot.applied.contains(it))
            .filter_map(|it| Some((it, snapshot.child(it).filter(|it| it.is_held_by(instance))?)));
        let releases: Vec<_> = held
            .map(|(name, live)| Action::Release(name.clone(), live.precondition()))
            .collect();
        if releases.is_empty() {
            return run.store_record(Record::default()).await.map(|()| None);
        }
        run.carry_out(&releases, Order::Concurrent).await?;
    }
}
