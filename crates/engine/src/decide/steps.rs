//! The planner's judgement of single objects, for a driver that orders its work by itself.
//!
//! Such a driver prunes nothing by default. It lists in its record the children that it wants and
//! the objects whose end it awaits, and asks for finalizing where it needs that.

use fleetward_model::ObjectRef;

use super::{
    halt::{Need, require},
    plan::{standing, waiting},
};
use crate::{Action, Child, Context, Halt, Observed, Standing};

impl<'a> Context<'a> {
    /// Finds out, for all of `objects` at once, whether they exist and whose they are.
    pub fn locate<'r>(&self, objects: impl IntoIterator<Item = &'r ObjectRef>) -> Result<(), Halt> {
        let (seen, unseen): (Vec<_>, Vec<_>) = objects
            .into_iter()
            .filter(|object| self.failure(object).is_none())
            .cloned()
            .partition(|object| self.has_looked_for(object));
        require(unseen.into_iter().map(Need::Child))?;
        self.look_for(seen)
    }

    /// As [`locate`](Self::locate), for children that are to be [`plan`](crate::plan)ned. It reads
    /// none while all suggests that they are new: the first that cannot be created says otherwise.
    pub fn locate_children<'r>(
        &self,
        children: impl IntoIterator<Item = &'r ObjectRef>,
    ) -> Result<(), Halt> {
        if !self.has_no_past() {
            return self.locate(children);
        }
        let is_unseen = |it: &&ObjectRef| self.failure(it).is_none() && !self.has_looked_for(it);
        require(
            children
                .into_iter()
                .filter(is_unseen)
                .cloned()
                .map(Need::Child),
        )
    }

    /// Whether no controller has acted on the instance before, and nothing has been found under the
    /// name of a child but what this reconcile has just made.
    pub(super) fn has_no_past(&self) -> bool {
        let world = self.world;
        let mut found = world.children.iter().filter(|(_, live)| live.is_some());
        world.applied_before.is_empty()
            && found.all(|(child, _)| world.applied.contains(child))
            && self.instance.status().is_null()
    }

    /// The object of that name, whoever owns it. `None` also if it cannot be read; see
    /// [`failure`](Self::failure).
    pub fn existing(&self, object: &ObjectRef) -> Result<Option<&'a Observed>, Halt> {
        self.admit([object])?;
        self.locate([object])?;
        Ok(self.live(object))
    }

    /// What is left to do until `child` is as its manifest says, and healthy.
    pub fn ensure(&self, child: &Child) -> Result<Standing, Halt> {
        self.existing(child.reference())?;
        standing(self, child)
    }

    /// What is left to do until `object` is gone, whoever made it. A shared child that another
    /// instance holds is only let go of.
    pub fn ensure_absent(&self, object: &ObjectRef) -> Result<Standing, Halt> {
        let live = self.existing(object)?;
        if let Some(failure) = self.failure(object) {
            return Ok(Standing::Stuck(failure.clone()));
        }
        let Some(live) = live else {
            return Ok(Standing::Done);
        };
        let due = |action: fn(_, _) -> Action| {
            Standing::due(action(object.clone(), live.precondition()), false)
        };
        Ok(if live.terminating {
            Standing::Stuck(waiting(object, "it is being deleted"))
        } else if !(live.shared && live.is_held_by_other_than(self.instance)) {
            due(Action::Delete)
        } else if live.is_held_by(self.instance) {
            due(Action::Release)
        } else {
            Standing::Done
        })
    }
}
