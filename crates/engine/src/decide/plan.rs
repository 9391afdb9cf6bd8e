//! The shared planner: turns ordered stages of children into the next actions.
//!
//! A stage starts once the earlier ones are healthy, and pruning is the last stage, so nothing old
//! goes before its replacement is ready. That gate holds back new work, never a repair.

use std::{borrow::Cow, collections::BTreeSet};

use fleetward_model::{ObjectRef, State};

use super::{
    decision::WAITING,
    halt::{Need, require},
    observed::Difference,
    prune::{leftovers, removal},
    reclaim::Proof,
};
use crate::{
    Action, Child, Context, Decision, Halt, Health, Invalid, Observed, Obstacle, Policy, Record,
    Survey, Verdict,
};

/// How many children a status message names.
const NAMED_OBSTACLES: usize = 3;

/// Children that can be applied together.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    name: &'static str,
    children: Vec<Child>,
    awaited: Option<Verdict>,
    awaits_health: bool,
    in_order: bool,
    /// The reason of the warning for a child that the instance can do without.
    optional: Option<&'static str>,
}

impl Stage {
    /// `name` names the stage in a [`Verdict`] and in traces.
    pub fn new(name: &'static str, children: Vec<Child>) -> Self {
        Self {
            name,
            children,
            awaited: None,
            awaits_health: true,
            in_order: false,
            optional: None,
        }
    }

    /// The stage's children.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    /// Lets the later stages start once these children are applied, healthy or not.
    #[must_use]
    pub fn done_once_applied(self) -> Self {
        Self {
            awaits_health: false,
            ..self
        }
    }

    /// Applies the children one after another. One that is stuck holds back those after it.
    #[must_use]
    pub fn in_order(self) -> Self {
        Self {
            in_order: true,
            ..self
        }
    }

    /// Makes a child that is stuck a warning with `reason`, which holds nothing back.
    #[must_use]
    pub fn optional(self, reason: &'static str) -> Self {
        Self {
            optional: Some(reason),
            ..self
        }
    }

    /// Sets [`Policy::adopt`] for the children that pass `test`.
    #[must_use]
    pub fn adopting(self, test: impl Fn(&Child) -> bool) -> Self {
        let mark = |child: Child| {
            let policy = child.policy();
            let adopt = policy.adopt || test(&child);
            child.with_policy(Policy { adopt, ..policy })
        };
        let children = self.children.into_iter().map(mark).collect();
        Self { children, ..self }
    }

    /// Holds back the later stages with `obstacle`, as an unhealthy child of this one would.
    #[must_use]
    pub fn awaiting(self, obstacle: Option<Verdict>) -> Self {
        Self {
            awaited: obstacle,
            ..self
        }
    }
}

/// Whether a stage may start, going by the stages before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gate {
    Open,
    /// They only need to be applied. Recording this stage now saves a write to the instance.
    Opening,
    Closed,
}

/// Where one wanted child stands.
#[derive(Debug)]
pub enum Standing {
    /// Nothing is left to do.
    Done,
    /// It needs a write. A repair restores what was there; anything else is new work.
    Due {
        /// The write.
        action: Box<Action>,
        /// Whether it is a repair.
        repair: bool,
    },
    /// It is as it should be, but does not do its job.
    Unhealthy(Verdict),
    /// It cannot be written now.
    Stuck(Verdict),
}

impl Standing {
    pub(super) fn due(action: Action, repair: bool) -> Self {
        let action = Box::new(action);
        Self::Due { action, repair }
    }
}

/// Decides the next actions that bring the cluster to `stages`.
///
/// The decision carries the record's `state` over, for the driver to change.
pub fn plan(context: &Context<'_>, stages: Vec<Stage>) -> Result<Decision, Halt> {
    let wanted = prepare(context, &stages)?;
    let record = Record {
        predecessors: context.predecessors(),
        state: context.record.state.clone(),
        ..Record::default()
    };
    let mut decision = Decision::new(record, Verdict::ready());
    let (mut gate, mut held_back, mut warnings) = (Gate::Open, Vec::new(), Vec::new());
    for stage in stages {
        let mut next_gate = gate;
        let obstacle = |child, verdict| Obstacle {
            child,
            verdict: Verdict {
                stage: Some(stage.name),
                ..verdict
            },
        };
        for child in &stage.children {
            let reference = child.reference();
            let mut recorded = true;
            if child.policy().once && context.record.finished.contains(reference) {
                decision.record.finished.insert(reference.clone());
            }
            match standing(context, child)? {
                Standing::Done if child.policy().once => {
                    decision.record.finished.insert(reference.clone());
                }
                Standing::Done => {}
                Standing::Unhealthy(_) if !stage.awaits_health => {}
                Standing::Stuck(verdict) if let Some(reason) = stage.optional => {
                    warnings.push((reason, verdict.message));
                }
                Standing::Unhealthy(verdict) | Standing::Stuck(verdict) => {
                    let child = Some(reference.clone());
                    decision.obstacles.push(obstacle(child, verdict));
                    next_gate = Gate::Closed;
                    if stage.in_order {
                        gate = Gate::Closed;
                    }
                }
                Standing::Due { action, repair } => {
                    if repair || gate == Gate::Open {
                        decision.actions.push(*action);
                        decision.in_order |= stage.in_order;
                    } else if gate == Gate::Closed {
                        recorded = context.live(reference).is_some();
                        held_back.extend(child.policy().shared.then(|| reference.clone()));
                    }
                    let instant = !stage.awaits_health
                        || context.driver.health(&reference.kind, child.manifest())
                            == Health::Healthy;
                    next_gate = next_gate.max(if instant { Gate::Opening } else { Gate::Closed });
                }
            }
            if recorded {
                decision.record.children.insert(reference.clone());
                let Policy { keep, shared, .. } = child.policy();
                if shared || (!keep && !child.is_collected_with(context.instance)) {
                    decision.needs_finalizing();
                }
            }
        }
        if let Some(verdict) = stage.awaited
            && !(context.world.skips_waits && verdict.state == State::Progressing)
        {
            decision.obstacles.push(obstacle(None, verdict));
            next_gate = Gate::Closed;
        }
        gate = next_gate;
    }
    // No attempt to create these will show that they exist, and need a claim.
    context.look_for(held_back)?;

    for (reference, leftover) in leftovers(context, &wanted) {
        decision.record.children.insert(reference.clone());
        match leftover {
            Err(failure) => decision.obstacles.push(Obstacle {
                child: Some(reference.clone()),
                verdict: failure.clone(),
            }),
            Ok(observed) if gate == Gate::Open => {
                decision.actions.push(removal(context, reference, observed));
            }
            Ok(_) => {}
        }
    }
    decision.stops_at_failure = decision.in_order;
    let verdicts = decision.obstacles.iter().map(|it| it.verdict.clone());
    decision.verdict = sum_up(verdicts.collect()).unwrap_or_else(Verdict::ready);
    for (reason, message) in warnings.into_iter().take(NAMED_OBSTACLES) {
        decision.verdict.warn(reason, message);
    }
    Ok(decision)
}

/// Checks that the instance may have the children of `stages`, and loads them. Returns their names.
fn prepare(context: &Context<'_>, stages: &[Stage]) -> Result<BTreeSet<ObjectRef>, Halt> {
    let children = || stages.iter().flat_map(|stage| &stage.children);
    let mut wanted = BTreeSet::new();
    if let Some(twice) = children().find(|child| !wanted.insert(child.reference().clone())) {
        return Err(Invalid::new("spec", format!("asks for {} twice", twice.reference())).into());
    }
    context.admit(&wanted)?;
    children().try_for_each(|it| context.admit_manifest(it.reference(), it.manifest()))?;
    load(context, &wanted)?;
    // A watch only shows an instance the children that it owns, and these may be another's.
    let shared = children().filter(|child| child.policy().shared);
    let in_question = shared.map(Child::reference).filter(|child| {
        context.failure(child).is_none() && !context.record.finished.contains(child)
    });
    if !context.has_no_past() {
        context.look_for(in_question.cloned())?;
    }
    Ok(wanted)
}

/// Asks, all at once, for whatever the planner does not know yet.
pub(super) fn load(context: &Context<'_>, wanted: &BTreeSet<ObjectRef>) -> Result<(), Halt> {
    let untried = |reference: &&ObjectRef| context.failure(reference).is_none();
    let unseen = wanted
        .iter()
        .filter(untried)
        .filter(|reference| !context.has_looked_for(reference));
    // A recorded child that no watch shows may only have lost its label, so it takes a read to
    // be sure that it is gone.
    let unaccounted = context
        .record
        .children
        .difference(wanted)
        .filter(untried)
        .filter(|reference| !context.world.children.contains_key(reference));
    let unseen = unseen.cloned().map(Need::Child);
    require(unseen.chain(unaccounted.cloned().map(Need::Read)))
}

pub(super) fn standing(context: &Context<'_>, child: &Child) -> Result<Standing, Halt> {
    let (reference, policy) = (child.reference(), child.policy());
    let lacks_marks = |live: &Observed| live.proof != Proof::Named && !live.terminating;
    if policy.once
        && context.record.finished.contains(reference)
        && !context.live(reference).is_some_and(lacks_marks)
    {
        return Ok(Standing::Done);
    }
    if let Some(failure) = context.failure(reference) {
        return Ok(Standing::Stuck(failure.clone()));
    }
    let was_applied = context.world.applied_before.contains(reference);
    let Some(live) = present(context, reference)? else {
        return Ok(Standing::due(Action::Create(child.clone()), was_applied));
    };
    let is_ours = live.belongs_to(context.instance);
    let mut child = Cow::Borrowed(child);
    if context.is_autoscaled(&child, live)? {
        child.to_mut().is_autoscaled = true;
    }
    Ok(if live.terminating {
        let is_needed_now = policy.exclusive || policy.once || (is_ours && live.is_collected());
        // As a Job is whose time to live is zero.
        let is_finished = policy.once && is_ours && live.health == Health::Healthy;
        // Others may keep it from going for long. Once it has gone, it is made again.
        let can_wait = policy.shared && !is_needed_now;
        if is_finished || can_wait {
            Standing::Done
        } else {
            Standing::Stuck(waiting(
                reference,
                "it is being deleted, and will be made again",
            ))
        }
    } else if is_ours {
        standing_of_own(context, &child, live)?
    } else {
        standing_of_foreign(context, &child, live)?
    })
}

/// The live object. No watch of children shows one without our label going, so that is an input.
fn present<'a>(context: &Context<'a>, reference: &ObjectRef) -> Result<Option<&'a Observed>, Halt> {
    let live = context.live(reference);
    let goes_unseen = live.is_some_and(|live| live.terminating && !live.labelled);
    let has_gone = goes_unseen && context.input(reference.clone())?.is_none();
    Ok(live.filter(|_| !has_gone))
}

fn standing_of_own(
    context: &Context<'_>,
    child: &Child,
    live: &Observed,
) -> Result<Standing, Halt> {
    let (reference, policy) = (child.reference(), child.policy());
    if policy.replace && live.proof != Proof::Applied {
        let is_untried = !context.world.accepted.contains(reference);
        require(is_untried.then(|| Need::Trial(Box::new(child.clone()))))?;
        let delete = Action::Delete(reference.clone(), live.precondition());
        return Ok(Standing::due(delete, false));
    }
    let stamped = child.stamp(context.instance);
    // Should the server not record some path as ours, applying again would not change that.
    let just_applied = context.world.applied.contains(reference) && live.has_hash(&stamped.hash);
    let difference = match policy.once {
        _ if just_applied => Difference::None,
        // Without its label no watch shows it, so only a forced resync would see it.
        true if !live.labelled || live.proof != Proof::Named => Difference::Drifted,
        true => Difference::None,
        false => live.difference(child, &stamped),
    };
    if difference == Difference::None {
        return Ok(standing_by_health(reference, live));
    }
    let update = Action::Update(child.clone(), live.precondition());
    Ok(Standing::due(update, difference == Difference::Drifted))
}

fn standing_of_foreign(
    context: &Context<'_>,
    child: &Child,
    live: &Observed,
) -> Result<Standing, Halt> {
    let (instance, policy) = (context.instance, child.policy());
    let is_claimed = live.is_held_by(instance);
    let take = || {
        Standing::due(
            Action::Update(child.clone(), live.precondition()),
            is_claimed,
        )
    };
    // A dry run leaves the earlier controller on the object, and applying again would not help.
    if context.world.applied.contains(child.reference())
        && live.has_hash(&child.stamp(instance).hash)
    {
        return Ok(standing_by_health(child.reference(), live));
    }
    Ok(match live.owner.as_deref() {
        None if policy.adopt || is_claimed || (policy.shared && live.shared) => take(),
        Some(owner) if owner.kind == instance.kind() && policy.shared => {
            // An owner whose finalizer was removed by hand has released nothing.
            let peers = context.survey(Survey::of_peers(instance))?;
            let peer = peers.iter().find(|(_, peer)| peer.uid == owner.uid);
            let differs = (live.content.as_deref()).is_some_and(|it| *it != child.content());
            if live.shared && peer.is_none() {
                take()
            } else if is_claimed && differs && !policy.once {
                let writer = peer.map(|(writer, _)| writer);
                Standing::Stuck(disagreement(context, child.reference(), writer))
            } else if is_claimed {
                standing_by_health(child.reference(), live)
            } else {
                // No gate holds a claim back, or the owner might delete the child meanwhile.
                Standing::due(Action::Claim(child.clone(), live.precondition()), true)
            }
        }
        // A parent that lists it for this instance may have put itself on it as controller.
        Some(owner) if policy.adopt && policy.shared && instance.has_owner(&owner.uid) => take(),
        // What is never deleted can be taken without taking it from its controller.
        Some(owner)
            if policy.adopt
                && policy.keep
                && live.is_collected()
                && owner.kind != instance.kind() =>
        {
            take()
        }
        _ => Standing::Stuck(conflict(context, child.reference(), live)),
    })
}

fn standing_by_health(reference: &ObjectRef, live: &Observed) -> Standing {
    match &live.health {
        Health::Healthy => Standing::Done,
        Health::Waiting(why) => Standing::Unhealthy(waiting(reference, why)),
        Health::Failed(why) => Standing::Unhealthy(Verdict::new(
            State::Failed,
            "ChildFailed",
            format!("{reference}: {why}"),
        )),
    }
}

pub(super) fn waiting(reference: &ObjectRef, why: &str) -> Verdict {
    Verdict::new(
        State::Progressing,
        WAITING,
        format!("waiting for {reference}: {why}"),
    )
}

/// Two instances want different things of a shared child, and `writer` has its way.
fn disagreement(context: &Context<'_>, child: &ObjectRef, writer: Option<&ObjectRef>) -> Verdict {
    let may_see =
        |it: &&ObjectRef| (context.world.confinement.may_read(&(*it).clone().into())).is_ok();
    let writer = writer.filter(may_see).map_or_else(
        || format!("another {}", context.instance.kind()),
        ObjectRef::to_string,
    );
    let why = format!("{writer} writes {child} too, with other content; make the two agree");
    Verdict::new(State::Failed, "Conflict", why)
}

fn conflict(context: &Context<'_>, reference: &ObjectRef, live: &Observed) -> Verdict {
    let instance = context.instance;
    let whose = match live
        .owner
        .as_ref()
        .map(|owner| (&owner.kind, &owner.controller_name))
    {
        Some((kind, Some(name))) if kind == instance.kind() && name == instance.name() => {
            let why =
                format!("it belongs to an earlier {kind} {name}, and awaits garbage collection");
            return waiting(reference, &why);
        }
        Some((kind, Some(name))) => format!("belongs to {kind} {name}"),
        Some((kind, None)) => format!("belongs to another {kind}"),
        None => "was not made for this instance".into(),
    };
    Verdict::new(
        State::Failed,
        "Conflict",
        format!("{reference} already exists and {whose}"),
    )
}

/// One verdict for all obstacles, which come in the order of their stages. Failures lead.
pub(super) fn sum_up(mut obstacles: Vec<Verdict>) -> Option<Verdict> {
    let stage = obstacles.first()?.stage;
    obstacles.sort_by_key(|obstacle| obstacle.state != State::Failed);
    let mut messages: Vec<&str> = obstacles
        .iter()
        .take(NAMED_OBSTACLES)
        .map(|obstacle| &*obstacle.message)
        .collect();
    let more = format!("and {} more", obstacles.len() - messages.len());
    if obstacles.len() > NAMED_OBSTACLES {
        messages.push(&more);
    }
    Some(Verdict {
        stage,
        ..Verdict::new(obstacles[0].state, obstacles[0].reason, messages.join("; "))
    })
}
