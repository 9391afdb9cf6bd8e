//! Wants what a task asks for, and says how far it has come.

use fleetward_driver::{
    Child, ChildState, Context, Desired, Halt, ObjectRef, Propagation, Reason, State,
};
use jiff::SignedDuration;

use super::effects::Effects;
use crate::{children, health, kinds, spec::INSTANCE, tasks::Work};

/// No watch shows the end of an object that another controller made for this Instance.
const DELETION_POLL: SignedDuration = SignedDuration::from_secs(5);

/// How far a task or a step has come, from the best to the worst.
#[derive(strum::EnumDiscriminants)]
#[strum_discriminants(name(Severity), derive(PartialOrd))]
pub enum Outcome {
    Done,
    Waiting(String),
    /// Its writes have yet to be sent.
    Acting,
    Transient(String),
    Fatal(Reason, String),
}

impl Outcome {
    /// The outcome of a whole, from those of two parts. Of equals, the first is told.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        if Severity::from(&other) > Severity::from(&self) {
            other
        } else {
            self
        }
    }
}

pub struct TaskRunner<'a> {
    pub context: &'a Context<'a>,
    pub effects: &'a Effects,
    /// The UID of the run.
    pub run: &'a str,
    pub desired: &'a mut Desired,
}

impl TaskRunner<'_> {
    pub fn run_task(&mut self, work: &Work) -> Result<Outcome, Halt> {
        match work {
            Work::Apply(objects) => self.apply(objects),
            Work::Delete(objects) => self.delete(objects),
            Work::Produce(pod) => self.ensure(pod),
            Work::Deliver(objects, pod) => match self.apply(objects)? {
                Outcome::Done => {
                    self.desired.record.finished.insert(pod.clone());
                    Ok(match self.remove(pod)? {
                        Outcome::Waiting(_) => Outcome::Done,
                        outcome => outcome,
                    })
                }
                outcome => Ok(outcome),
            },
        }
    }

    fn apply(&mut self, objects: &[Child]) -> Result<Outcome, Halt> {
        let mut outcome = Outcome::Done;
        for reference in objects.iter().map(Child::reference) {
            if let Some(manifest) = &self.effects.0[reference] {
                let child = children::child(self.context, reference, manifest, Some(self.run))?;
                outcome = outcome.and(self.ensure(&child)?);
            }
        }
        Ok(outcome)
    }

    fn ensure(&mut self, child: &Child) -> Result<Outcome, Halt> {
        let reference = child.reference();
        self.desired.record.children.insert(reference.clone());
        Ok(match self.desired.want(self.context, child)? {
            ChildState::Done if reference.kind == kinds::JOB => {
                self.desired.record.finished.insert(reference.clone());
                Outcome::Done
            }
            ChildState::Unhealthy(_) if !health::holds_up_step(&reference.kind) => Outcome::Done,
            // To the KUDO manager this is a write that its webhook rejects.
            ChildState::Unhealthy(why) if reference.kind == INSTANCE.kind && !why.is_wait() => {
                Outcome::Transient(why.message)
            }
            state => Self::outcome_of(state),
        })
    }

    fn delete(&mut self, objects: &[ObjectRef]) -> Result<Outcome, Halt> {
        let mut outcome = Outcome::Done;
        for reference in objects.iter().filter(|it| self.effects.0[it].is_none()) {
            self.desired.record.finished.remove(reference);
            outcome = outcome.and(self.remove(reference)?);
        }
        Ok(outcome)
    }

    fn remove(&mut self, reference: &ObjectRef) -> Result<Outcome, Halt> {
        let state = self
            .desired
            .want_gone(self.context, reference, Propagation::Foreground)?;
        if matches!(state, ChildState::Done) {
            self.desired.record.children.remove(reference);
        } else {
            self.desired.record.children.insert(reference.clone());
            self.desired.wake_at(self.context.now + DELETION_POLL);
        }
        Ok(Self::outcome_of(state))
    }

    fn outcome_of(state: ChildState) -> Outcome {
        match state {
            ChildState::Done => Outcome::Done,
            ChildState::Due(()) => Outcome::Acting,
            ChildState::Unhealthy(why) if why.state == State::Failed => {
                Outcome::Fatal(Reason::FailedTerminalStateError, why.message)
            }
            ChildState::Stuck(why) if !why.is_wait() => Outcome::Transient(why.message),
            ChildState::Stuck(why) | ChildState::Unhealthy(why) => Outcome::Waiting(why.message),
        }
    }
}
