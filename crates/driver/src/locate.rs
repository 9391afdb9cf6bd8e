//! Finds out whether objects exist, and whose they are.

use fleetward_model::ObjectRef;

use crate::{
    Context, Halt, Observed,
    halt::{Need, require},
};

impl<'a> Context<'a> {
    /// Finds out, for all of `objects` at once, whether they exist and whose they are. Those that
    /// are this instance's and are not wanted get pruned.
    pub fn locate<'r>(&self, objects: impl IntoIterator<Item = &'r ObjectRef>) -> Result<(), Halt> {
        let (seen, unseen): (Vec<_>, Vec<_>) = objects
            .into_iter()
            .filter(|object| self.failure(object).is_none())
            .cloned()
            .partition(|object| self.has_looked_for(object));
        require(unseen.into_iter().map(Need::Child))?;
        self.look_for(seen)
    }

    /// As [`locate`](Self::locate), for children that are to go into stages. It reads
    /// none while all suggests that they are new: the first that cannot be created says otherwise.
    pub fn locate_children<'r>(
        &self,
        children: impl IntoIterator<Item = &'r ObjectRef>,
    ) -> Result<(), Halt> {
        if !self.has_no_past() {
            return self.locate(children);
        }
        let is_unseen = |it: &&ObjectRef| self.failure(it).is_none() && !self.has_looked_for(it);
        let unseen = children.into_iter().filter(is_unseen);
        require(unseen.cloned().map(Need::Child))
    }

    /// Whether no controller has acted on the instance before, and nothing has been found under the
    /// name of a child but what this reconcile has just made.
    pub(crate) fn has_no_past(&self) -> bool {
        let snapshot = self.snapshot;
        let mut found = snapshot.children.iter().filter(|(_, live)| live.is_some());
        snapshot.applied_before.is_empty()
            && found.all(|(child, _)| snapshot.applied.contains(child))
            && self.instance.status().is_null()
    }

    /// The object of that name, whoever owns it. `None` also if it cannot be read; see
    /// [`failure`](Self::failure).
    pub fn existing(&self, object: &ObjectRef) -> Result<Option<&'a Observed>, Halt> {
        self.admit([object])?;
        self.locate([object])?;
        Ok(self.live(object))
    }
}
