//! Asks a driver what should exist, and holds its answer to the [bounds](crate::confinement) of the
//! instance's tenant.

use std::cell::RefCell;

use fleetward_model::{ObjectRef, Reason, State};

use crate::{
    Context, Desired, Event, Halt, Kind, Prune, Readiness, Refusal, action::Action, halt::Need,
};

impl Context<'_> {
    /// The driver's decision, if all of it is within bounds. The driver sees a record without the
    /// children that are not, so it neither looks for those nor prunes them.
    pub(crate) fn decide(&self, kind: &Kind) -> Result<Desired, Halt> {
        if !self.is_confined() {
            return self.ask_driver(kind);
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
        let decided = confined.ask_driver(kind);
        self.asked.swap(&confined.asked);
        let mut desired = decided.map_err(|halt| self.admit_needs(halt))?;
        for child in &desired.record.children {
            self.snapshot.confinement.may_touch(child)?;
        }
        for action in &desired.actions {
            self.admit_action(action)?;
        }
        self.admit_contents(&mut desired.actions)?;
        if !beyond.is_empty() {
            let names: Vec<String> = beyond.iter().map(ObjectRef::to_string).collect();
            let message = format!(
                "no longer kept, being beyond the tenant: {}",
                names.join(", ")
            );
            desired
                .events
                .push(Event::warning(Reason::LeftBehind, message));
        }
        Ok(desired)
    }

    fn ask_driver(&self, kind: &Kind) -> Result<Desired, Halt> {
        let (Kind { info, driver }, instance) = (kind, self.instance);
        let is_drivers = |name: &String| info.finalizer == Some(name);
        let needs_state =
            !instance.is_terminating() || instance.finalizers().iter().any(is_drivers);
        if needs_state && kind.has_newer_state(self.record) {
            let why = "a later release stored this instance's state: upgrade Fleetward";
            let refusal = Readiness::new(State::Failed, Reason::Unsupported, why);
            return Ok(Desired::unchanged(self, refusal));
        }
        let mut desired;
        if !instance.is_terminating() {
            desired = driver.reconcile(self)?;
            desired.labels = kind.claim();
        } else if self.snapshot.cuts_clean_up_short {
            desired = Desired::after_deletion_in_order(self, |_| None, |_| true)?;
            desired.prune(self, |_| Prune::DELETE);
        } else {
            desired = driver.finalize(self)?;
        }
        let wanted = if desired.lets_go() {
            Some(false)
        } else {
            desired.finalizer
        };
        desired.finalizers.extend(info.finalizer.zip(wanted));
        if let Some(state) = desired.record.state.as_object_mut().filter(|_| needs_state) {
            state.insert("format".into(), info.state_format.into());
        }
        Ok(desired)
    }

    /// A record may name what is out of bounds only if that provably is the instance's child.
    fn admit_record(&self, beyond: &[ObjectRef]) -> Result<(), Refusal> {
        (beyond.iter())
            .filter(|child| !self.snapshot.left_behind.contains(child))
            .try_for_each(|child| self.snapshot.confinement.may_recall(child))
    }

    fn admit_needs(&self, halt: Halt) -> Halt {
        let Halt::Needs(needs) = &halt else {
            return halt;
        };
        let confinement = &self.snapshot.confinement;
        let admitted = needs.0.iter().try_for_each(|need| match need {
            Need::Child(object) | Need::Read(object) => confinement.may_touch(object),
            Need::Trial(child) => confinement.may_touch(child.reference()),
            Need::Input(query) => confinement.may_read(query),
            Need::Lookup(lookup) => confinement.may_read(&lookup.query()),
            Need::Exec(command) => confinement.may_touch(&command.pod),
            Need::Artifact(wanted) => confinement.may_fetch(&wanted.request.location),
            // A metadata query's result is narrowed, a render's reads are confined as they come, and
            // the others name no object.
            Need::MetadataQuery(_)
            | Need::Render(_)
            | Need::Preparation(..)
            | Need::Scope(_)
            | Need::Version(..) => Ok(()),
        });
        admitted.map_or_else(Halt::Refused, |()| halt)
    }

    fn admit_action(&self, action: &Action) -> Result<(), Refusal> {
        let (confinement, target) = (&self.snapshot.confinement, action.target());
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
