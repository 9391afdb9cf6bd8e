//! Judges one object: whether it is as it is wanted, and if not, which write is due.

use std::borrow::Cow;

use fleetward_model::{ObjectRef, Propagation, Reason, State};

use crate::{
    Child, Context, Halt, Health, MetadataQuery, Observed, Ownership, Readiness, Removal, Update,
    action::Action,
    halt::{Need, require},
    marks::Owner,
    observed::{Difference, Proof},
};

/// Where an object stands, against what is wanted of it.
#[derive(Debug)]
pub enum ChildState<Write = ()> {
    /// Nothing is left to do.
    Done,
    /// It needs a write, which the engine can send.
    Due(Write),
    /// It is as it should be, but does not do its job.
    Unhealthy(Readiness),
    /// It cannot be written now.
    Stuck(Readiness),
}

/// A write that is due.
pub(crate) struct Due {
    pub action: Box<Action>,
    /// It restores what was there. Anything else is new work.
    pub is_repair: bool,
}

pub(crate) type Judged = ChildState<Due>;

impl Judged {
    /// Hands the write that is due, if one is, to `take`.
    pub(crate) fn without_write(self, take: impl FnOnce(Action)) -> ChildState {
        match self {
            Self::Done => ChildState::Done,
            Self::Due(Due { action, .. }) => {
                take(*action);
                ChildState::Due(())
            }
            Self::Unhealthy(why) => ChildState::Unhealthy(why),
            Self::Stuck(why) => ChildState::Stuck(why),
        }
    }
}

fn due(action: Action, is_repair: bool) -> Judged {
    let action = Box::new(action);
    ChildState::Due(Due { action, is_repair })
}

impl Context<'_> {
    /// Where `child` stands, were it wanted.
    pub fn state_of(&self, child: &Child) -> Result<ChildState, Halt> {
        self.existing(child.reference())?;
        Ok(of(self, child)?.without_write(drop))
    }
}

/// What is left to do until `object` is gone, whoever made it. A shared child that another instance
/// holds is only let go of.
pub(crate) fn of_unwanted(
    context: &Context<'_>,
    object: &ObjectRef,
    propagation: Propagation,
) -> Result<Judged, Halt> {
    let live = context.existing(object)?;
    if let Some(failure) = context.failure(object) {
        return Ok(ChildState::Stuck(failure.clone()));
    }
    let Some(live) = live else {
        return Ok(ChildState::Done);
    };
    let (name, over) = (object.clone(), live.precondition());
    Ok(if live.terminating {
        ChildState::Stuck(waiting(object, "it is being deleted"))
    } else if !(live.shared && live.is_held_by_other_than(context.instance)) {
        due(Action::Delete(name, over, propagation), false)
    } else if live.is_held_by(context.instance) {
        due(Action::Release(name, over), false)
    } else {
        ChildState::Done
    })
}

/// What is left to do until `child` is as its manifest says, and healthy.
pub(crate) fn of(context: &Context<'_>, child: &Child) -> Result<Judged, Halt> {
    let (reference, policy) = (child.reference(), child.policy());
    let lacks_marks = |live: &Observed| live.proof != Proof::Named && !live.terminating;
    if policy.update == Update::Never
        && context.record.finished.contains(reference)
        && !context.live(reference).is_some_and(lacks_marks)
    {
        return Ok(ChildState::Done);
    }
    if let Some(failure) = context.failure(reference) {
        return Ok(ChildState::Stuck(failure.clone()));
    }
    let was_applied = context.snapshot.applied_before.contains(reference);
    let Some(live) = present(context, reference)? else {
        return Ok(due(Action::Create(child.clone()), was_applied));
    };
    let is_ours = live.belongs_to(context.instance);
    let mut child = Cow::Borrowed(child);
    if context.is_autoscaled(&child, live)? {
        child.to_mut().is_autoscaled = true;
    }
    Ok(if live.terminating {
        let is_needed_now = policy.update == Update::Exclusive
            || policy.update == Update::Never
            || (is_ours && live.is_collected());
        // As a Job is whose time to live is zero.
        let is_finished =
            policy.update == Update::Never && is_ours && live.health == Health::Healthy;
        // Others may keep it from going for long. Once it has gone, it is made again.
        let can_wait = policy.ownership == Ownership::Share && !is_needed_now;
        if is_finished || can_wait {
            ChildState::Done
        } else {
            let why = "it is being deleted, and will be made again";
            ChildState::Stuck(waiting(reference, why))
        }
    } else if is_ours {
        state_of_own(context, &child, live)?
    } else {
        state_of_foreign(context, &child, live)?
    })
}

/// The live object. No watch of children shows one without our label going, so that is an input.
fn present<'a>(context: &Context<'a>, reference: &ObjectRef) -> Result<Option<&'a Observed>, Halt> {
    let live = context.live(reference);
    let goes_unseen = live.is_some_and(|live| live.terminating && live.slot.is_none());
    let has_gone = goes_unseen && context.input(reference.clone())?.is_none();
    Ok(live.filter(|_| !has_gone))
}

fn state_of_own(context: &Context<'_>, child: &Child, live: &Observed) -> Result<Judged, Halt> {
    let (reference, policy) = (child.reference(), child.policy());
    if let Update::Replace(propagation) = policy.update
        && live.proof != Proof::Applied
    {
        let is_untried = !context.snapshot.accepted.contains(reference);
        require(is_untried.then(|| Need::Trial(Box::new(child.clone()))))?;
        let delete = Action::Delete(reference.clone(), live.precondition(), propagation);
        return Ok(due(delete, false));
    }
    let stamped = child.stamp(context.instance);
    // Should the server not record some path as ours, applying again would not change that.
    let just_applied = context.snapshot.applied.contains(reference) && live.has_hash(&stamped.hash);
    let difference = match policy.update == Update::Never {
        _ if just_applied => Difference::None,
        // Without its label no watch shows it, so only a forced resync would see it.
        true if live.slot.is_none() || live.proof != Proof::Named => Difference::Drifted,
        true => Difference::None,
        false => live.difference(child, &stamped),
    };
    if difference == Difference::None {
        return Ok(state_by_health(reference, live));
    }
    let update = Action::Update(child.clone(), live.precondition());
    Ok(due(update, difference == Difference::Drifted))
}

fn state_of_foreign(context: &Context<'_>, child: &Child, live: &Observed) -> Result<Judged, Halt> {
    let (instance, policy) = (context.instance, child.policy());
    let adopts = policy.ownership != Ownership::Own;
    let is_claimed = live.is_held_by(instance);
    let over = || live.precondition();
    let take = || due(Action::Update(child.clone(), over()), is_claimed);
    // A dry run leaves the earlier controller on the object, and applying again would not help.
    if context.snapshot.applied.contains(child.reference())
        && live.has_hash(&child.stamp(instance).hash)
    {
        return Ok(state_by_health(child.reference(), live));
    }
    Ok(match live.owner.as_deref() {
        None if adopts || is_claimed => take(),
        Some(owner) if owner.is_a(&instance.resource) && policy.ownership == Ownership::Share => {
            // An owner whose finalizer was removed by hand has released nothing.
            let peers = context.metadata_query(MetadataQuery::of_peers(instance))?;
            let peer = peers.iter().find(|(_, peer)| peer.uid == owner.uid);
            let differs = (live.content.as_deref()).is_some_and(|it| *it != child.content());
            if live.shared && peer.is_none() {
                take()
            } else if is_claimed && differs && policy.update != Update::Never {
                let writer = peer.map(|(writer, _)| writer);
                ChildState::Stuck(disagreement(context, child.reference(), writer))
            } else if is_claimed {
                state_by_health(child.reference(), live)
            } else {
                // No gate holds a claim back, or the owner might delete the child meanwhile.
                due(Action::Claim(child.clone(), over()), true)
            }
        }
        // A parent that lists it for this instance may have put itself on it as controller.
        Some(owner) if policy.ownership == Ownership::Share && instance.has_owner(&owner.uid) => {
            take()
        }
        // What is never deleted can be taken without taking it from its controller.
        Some(owner)
            if adopts
                && policy.removal == Removal::Release
                && live.is_collected()
                && !owner.is_a(&instance.resource) =>
        {
            take()
        }
        _ => ChildState::Stuck(conflict(context, child.reference(), live)),
    })
}

fn state_by_health(reference: &ObjectRef, live: &Observed) -> Judged {
    match &live.health {
        Health::Healthy => ChildState::Done,
        Health::Waiting(why) => ChildState::Unhealthy(waiting(reference, why)),
        Health::Failed(why) => ChildState::Unhealthy(Readiness::child_failed(reference, why)),
    }
}

pub(crate) fn waiting(reference: &ObjectRef, why: &str) -> Readiness {
    Readiness::waiting(format!("waiting for {reference}: {why}"))
}

/// Two instances want different things of a shared child, and `writer` has its way.
fn disagreement(context: &Context<'_>, child: &ObjectRef, writer: Option<&ObjectRef>) -> Readiness {
    let may_see =
        |it: &&ObjectRef| (context.snapshot.confinement.may_read(&(*it).clone().into())).is_ok();
    let writer = writer.filter(may_see).map_or_else(
        || format!("another {}", context.instance.kind()),
        ObjectRef::to_string,
    );
    let why = format!("{writer} writes {child} too, with other content; make the two agree");
    Readiness::new(State::Failed, Reason::Conflict, why)
}

fn conflict(context: &Context<'_>, reference: &ObjectRef, live: &Observed) -> Readiness {
    let instance = context.instance;
    let whose = match live.owner.as_deref() {
        Some(
            owner @ Owner {
                kind,
                controller_name: Some(name),
                ..
            },
        ) => {
            if owner.is_a(&instance.resource) && name == instance.name() {
                let why = format!(
                    "it belongs to an earlier {kind} {name}, and awaits garbage collection"
                );
                return waiting(reference, &why);
            }
            format!("belongs to {kind} {name}")
        }
        Some(owner) => format!("belongs to another {}", owner.kind),
        None => "was not made for this instance".into(),
    };
    let why = format!("{reference} already exists and {whose}");
    Readiness::new(State::Failed, Reason::Conflict, why)
}
