//! Lets an instance that was restored from a backup carry on where its predecessor stopped.
//!
//! Such an instance has a record under another UID. So has one that was made from an exported
//! manifest, and that must start afresh. Only the children tell the two apart, and they may be
//! restored after the instance.

use std::sync::Arc;

use fleetward_model::{ApiError, Object, ObjectRef, State};
use jiff::{SignedDuration, Timestamp};

use super::{
    reconcile::{Interrupt, Pass},
    surveys,
};
use crate::{
    Event, MAX_CHILDREN, Observed, Query, Record, Sightings, Survey, Verdict,
    decide::{
        halt::Need,
        marks,
        reclaim::{
            Proof, {self},
        },
    },
};

/// For how long after an instance its children may be restored. Making one first would keep the
/// restore from bringing it back, with the password or the data that it held.
const RESTORE_WINDOW: SignedDuration = SignedDuration::from_mins(2);

const AWAITING_RESTORE: &str = "AwaitingRestore";

impl Pass<'_> {
    /// Takes over `record`, which the instance with the UID `predecessor` wrote, if that one's
    /// children are here. Returns a verdict while they may yet come.
    pub(super) async fn succeed(
        &mut self,
        predecessor: &str,
        mut record: Record,
    ) -> Result<Option<Verdict>, Interrupt> {
        let has_moved = record.move_to(self.instance.namespace());
        if !has_moved && reclaim::exists(&*self.peers().await?, predecessor) {
            return Ok(None);
        }
        let missing_copy = self.read_lists(predecessor, &mut record).await?;
        if missing_copy.is_none() && record.children.is_empty() {
            return Ok(None);
        }
        let children = record.children.iter().take(2 * MAX_CHILDREN);
        let children = children.filter(|child| self.access.confinement.may_touch(child).is_ok());
        self.load(children.cloned().map(Need::Read).collect())
            .await?;

        let found = || self.world.children.values().flatten();
        // What is kept outlives its instance, so it is no sign of a restore.
        let is_restored = found()
            .filter(|live| !live.keep)
            .any(|live| live.predecessor() == Some(predecessor) || live.is_held_by_nobody());
        let was_deleted = found().any(|live| live.controller() == Some(predecessor));
        // Backups leave out what has finished.
        let is_due = |child: &ObjectRef| !["Job", "Pod"].contains(&&*child.kind.kind);
        let missing = (self.world.children.iter())
            .find(|(child, live)| live.is_none() && is_due(child))
            .map(|(child, _)| child.clone())
            .or(missing_copy);
        // In another namespace, it is far more often a copy than the start of a restore.
        let may_be_restored = !was_deleted && (is_restored || !has_moved);
        if let Some(missing) = missing.filter(|_| may_be_restored)
            && let Some(until) = self.end_of_restore_window()
        {
            return self.await_restore_of(missing, until).await.map(Some);
        }
        if is_restored {
            record.predecessors.push(predecessor.into());
            self.record = record;
        }
        // Whose they are follows from the record.
        self.world.children.retain(|_, _| is_restored && !has_moved);
        Ok(None)
    }

    fn end_of_restore_window(&self) -> Option<Timestamp> {
        let created = self.instance.metadata.creation_timestamp.as_ref()?.0;
        let end = created.checked_add(RESTORE_WINDOW).ok()?;
        (Timestamp::now() < end && !self.instance.is_terminating()).then_some(end)
    }

    async fn await_restore_of(
        &mut self,
        missing: ObjectRef,
        until: Timestamp,
    ) -> Result<Verdict, Interrupt> {
        let query = Query::from(missing.clone());
        self.load(vec![Need::Input(query.clone())]).await?;
        // It may have come between the read and the subscription.
        self.report.continues = (self.world.inputs.get(&query)).is_some_and(|it| !it.is_empty());
        self.report.wake_at = Some(until);
        let why = self.access.hide(&format!(
            "it seems to come from a backup, so it waits until {until} for {missing} and its other \
             children to be restored; to start afresh at once, remove its annotation {}",
            marks::RECORD
        ));
        if self.job.previous.reason != AWAITING_RESTORE {
            self.emit(&Event::normal(AWAITING_RESTORE, &why)).await;
        }
        Ok(Verdict::new(State::Progressing, AWAITING_RESTORE, why))
    }

    /// What is kept of an object that was read under a child's name.
    pub(super) async fn observe(
        &self,
        reference: &ObjectRef,
        object: &Object,
    ) -> Result<Arc<Observed>, ApiError> {
        let drivers = &self.shared.settings.drivers;
        let live = Observed::new(drivers, reference, object);
        let proof = match reclaim::possible_predecessor(&self.instance, object, &live) {
            Some(uid) if !reclaim::exists(&*self.peers().await?, uid) => {
                Proof::Predecessor(uid.into())
            }
            None if live.is_held_by_nobody()
                && self.record.children.contains(reference)
                && let Some(uid) = self.record.predecessors.last()
                && reclaim::was_marked_for(object, uid) =>
            {
                Proof::Predecessor(uid.as_str().into())
            }
            None if live.is_held_by_nobody()
                && self.record.children.contains(reference)
                && reclaim::was_applied(object) =>
            {
                Proof::Applied
            }
            _ => return Ok(Arc::new(live)),
        };
        let live = Observed::reclaimed(drivers, reference, object, &self.instance, proof);
        Ok(Arc::new(live))
    }

    /// Every instance of this one's kind in the cluster.
    pub(super) async fn peers(&self) -> Result<Arc<Sightings>, ApiError> {
        let survey = Survey::of_peers(&self.instance);
        surveys::read(self.shared, &self.job.key, &survey).await
    }
}
