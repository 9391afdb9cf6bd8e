//! Holds every decision to the instance's [confinement](super::confinement), whatever its driver.

use std::{borrow::Borrow, cell::RefCell};

use fleetward_model::ObjectRef;

use super::{confinement::Refusal, halt::Need};
use crate::{Action, Context, Decision, Event, Halt, clean_up_in_order};

/// Their names must fit in a ConfigMap, with the record's copy.
pub const MAX_CHILDREN: usize = 2000;

impl Context<'_> {
    /// Whether the instance's tenant has any bounds.
    pub fn is_confined(&self) -> bool {
        self.world.confinement.is_confined()
    }

    /// Whether the instance's tenant lets it write `object`.
    pub fn may_touch(&self, object: &ObjectRef) -> bool {
        self.world.confinement.may_touch(object).is_ok()
    }

    /// Refuses the instance unless it may have all of `children`. [`plan`](crate::plan) does this
    /// itself; a driver that orders its own work calls it with all that it can foresee.
    pub fn admit(
        &self,
        children: impl IntoIterator<Item = impl Borrow<ObjectRef>>,
    ) -> Result<(), Refusal> {
        let mut count = 0;
        for child in children {
            self.world.confinement.may_touch(child.borrow())?;
            count += 1;
        }
        if count > MAX_CHILDREN {
            return Err(Refusal {
                reason: "TooManyChildren",
                message: format!("it asks for {count} objects, and the limit is {MAX_CHILDREN}"),
            });
        }
        Ok(())
    }

    /// The driver's decision, if all of it is within bounds. The driver sees a record without the
    /// children that are not, so it neither looks for those nor prunes them.
    pub(crate) fn decide(&self) -> Result<Decision, Halt> {
        if !self.is_confined() {
            return self.ask_driver();
        }
        let mut record = self.record.clone();
        let beyond: Vec<ObjectRef> =
            (record.children.extract_if(.., |it| !self.may_touch(it))).collect();
        if !self.instance.is_terminating() {
            self.admit_record(&beyond)?;
        }
        let confined = Context {
            record: &record,
            asked: RefCell::default(),
            ..*self
        };
        let decided = confined.ask_driver();
        self.asked.swap(&confined.asked);
        let mut decision = decided.map_err(|halt| self.admit_needs(halt))?;
        for child in &decision.record.children {
            self.world.confinement.may_touch(child)?;
        }
        for action in &decision.actions {
            self.admit_action(action)?;
        }
        self.admit_contents(&mut decision.actions)?;
        if !beyond.is_empty() {
            let names: Vec<String> = beyond.iter().map(ObjectRef::to_string).collect();
            let message = format!(
                "no longer kept, being beyond the tenant: {}",
                names.join(", ")
            );
            decision.events.push(Event::warning("LeftBehind", message));
        }
        Ok(decision)
    }

    fn ask_driver(&self) -> Result<Decision, Halt> {
        if !self.instance.is_terminating() {
            return self.driver.decide(self);
        }
        if !self.world.cuts_clean_up_short {
            return self.driver.finalize(self);
        }
        let mut decision = clean_up_in_order(self, |_| None, |_| true)?;
        if let Some(finalizer) = self.driver.finalizer().filter(|_| decision.lets_go()) {
            decision.finalizers.insert(finalizer.into(), false);
        }
        Ok(decision)
    }

    /// A record may name what is out of bounds only if that provably is the instance's child.
    fn admit_record(&self, beyond: &[ObjectRef]) -> Result<(), Refusal> {
        (beyond.iter())
            .filter(|child| !self.world.left_behind.contains(child))
            .try_for_each(|child| self.world.confinement.may_recall(child))
    }

    fn admit_needs(&self, halt: Halt) -> Halt {
        let Halt::Needs(needs) = &halt else {
            return halt;
        };
        let confinement = &self.world.confinement;
        let admitted = needs.0.iter().try_for_each(|need| match need {
            Need::Child(object) | Need::Read(object) => confinement.may_touch(object),
            Need::Trial(child) => confinement.may_touch(child.reference()),
            Need::Input(query) => confinement.may_read(query),
            Need::Exec(command) => confinement.may_touch(&command.pod),
            // A survey's result is narrowed, and the others name no object.
            Need::Survey(_) | Need::Preparation(..) | Need::Scope(_) | Need::Version(..) => Ok(()),
        });
        admitted.map_or_else(Halt::Refused, |()| halt)
    }

    fn admit_action(&self, action: &Action) -> Result<(), Refusal> {
        let (confinement, target) = (&self.world.confinement, action.target());
        confinement.may_touch(target)?;
        let takes_anothers = match (action, self.live(target)) {
            (Action::Create(_) | Action::Claim(..) | Action::Release(..), _) => false,
            (_, Some(live)) if live.is_held_by(self.instance) => false,
            // An earlier instance has let go of it, as a reinstalled package finds its CRDs.
            (Action::Update(..), Some(live)) => !live.shared || live.owner.is_some(),
            _ => true,
        };
        if takes_anothers {
            confinement.may_take(self.instance, target, self.live(target))?;
        }
        Ok(())
    }
}
