//! Lets an instance that was restored from a backup carry on where its predecessor stopped.
//!
//! Such an instance has a record under another UID. So has one that was made from an exported
//! manifest, and that must start afresh. Only the children tell the two apart, and they may be
//! restored after the instance.

use fleetward_driver::{
    Event, MAX_CHILDREN, Query, Readiness, Record,
    halt::Need,
    marks, reclaim,
    reconcile::{Interrupt, Reconcile},
};
use fleetward_model::{ObjectRef, Reason, State};
use jiff::{SignedDuration, Timestamp};

use crate::live::LiveIo;

/// For how long after an instance its children may be restored. Making one first would keep the
/// restore from bringing it back, with the password or the data that it held.
const RESTORE_WINDOW: SignedDuration = SignedDuration::from_mins(2);

/// Takes over `record`, which the instance with the UID `predecessor` wrote, if that one's
/// children are here. Returns a readiness while they may yet come.
pub(crate) async fn succeed(
    run: &mut Reconcile<impl LiveIo>,
    predecessor: &str,
    mut record: Record,
) -> Result<Option<Readiness>, Interrupt> {
    let (live, instance) = (run.io.live(), &run.known.instance);
    let has_moved = record.move_to(instance.namespace());
    if !has_moved && reclaim::exists(&*live.peers(instance).await?, predecessor) {
        return Ok(None);
    }
    let copy = live.record_copy(instance);
    let missing_copy = copy.read_lists(predecessor, &mut record, false).await?;
    if missing_copy.is_none() && record.children.is_empty() {
        return Ok(None);
    }
    let children = record.children.iter().take(2 * MAX_CHILDREN);
    let children = children.filter(|child| live.access.confinement.may_touch(child).is_ok());
    run.load(children.cloned().map(Need::Read).collect())
        .await?;

    let found = || run.known.snapshot.children.values().flatten();
    // What is kept outlives its instance, so it is no sign of a restore.
    let is_restored = found()
        .filter(|live| !live.is_kept())
        .any(|live| live.predecessor() == Some(predecessor) || live.is_held_by_nobody());
    let was_deleted = found().any(|live| live.controller() == Some(predecessor));
    // Backups leave out what has finished.
    let is_due = |child: &ObjectRef| !["Job", "Pod"].contains(&&*child.kind.kind);
    let missing = (run.known.snapshot.children.iter())
        .find(|(child, live)| live.is_none() && is_due(child))
        .map(|(child, _)| child.clone())
        .or(missing_copy);
    // In another namespace, it is far more often a copy than the start of a restore.
    let may_be_restored = !was_deleted && (is_restored || !has_moved);
    if let Some(missing) = missing.filter(|_| may_be_restored)
        && let Some(until) = end_of_restore_window(run)
    {
        return await_restore_of(run, missing, until).await.map(Some);
    }
    if is_restored {
        record.predecessors.push(predecessor.into());
        run.known.record = record;
    }
    // Whose they are follows from the record.
    if !is_restored || has_moved {
        run.known.snapshot.children.clear();
    }
    Ok(None)
}

fn end_of_restore_window(run: &Reconcile<impl LiveIo>) -> Option<Timestamp> {
    let created = run.known.instance.metadata.creation_timestamp.as_ref()?.0;
    let end = created.checked_add(RESTORE_WINDOW).ok()?;
    (Timestamp::now() < end && !run.known.instance.is_terminating()).then_some(end)
}

async fn await_restore_of(
    run: &mut Reconcile<impl LiveIo>,
    missing: ObjectRef,
    until: Timestamp,
) -> Result<Readiness, Interrupt> {
    let query = Query::from(missing.clone());
    run.load(vec![Need::Input(query.clone())]).await?;
    // It may have come between the read and the subscription.
    run.changes.continues =
        (run.known.snapshot.inputs.get(&query)).is_some_and(|it| !it.is_empty());
    run.changes.wake_at = Some(until);
    let why = run.secrets.read().hide(&format!(
        "it seems to come from a backup, so it waits until {until} for {missing} and its other \
             children to be restored; to start afresh at once, remove its annotation {}",
        marks::RECORD
    ));
    let reason = Reason::AwaitingRestore;
    if run.io.live().job.previous.reason != reason {
        let event = Event::normal(reason, &why);
        run.io.emit(&run.known.instance, &event).await;
    }
    Ok(Readiness::new(State::Progressing, reason, why))
}
