//! The planner: turns ordered stages of children into the next writes.
//!
//! A stage starts once the earlier ones are healthy, and pruning is the last stage, so nothing old
//! goes before its replacement is ready. That gate holds back new work, never a repair.

use std::collections::BTreeSet;

use fleetward_model::{ObjectRef, State};

use crate::{
    Blocker, Child, ChildState, Completion, Context, Desired, Halt, Health, Invalid, Ownership,
    Readiness, Record, Removal, Stage, Update,
    action::Order,
    child_state::{self, Due},
    prune::{leftovers, load},
    readiness::{NAMED_BLOCKERS, sum_up},
};

/// Whether a stage may start, going by the stages before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gate {
    Open,
    /// They only need to be applied. Recording this stage now saves a write to the instance.
    Opening,
    Closed,
}

impl Desired {
    /// The children of `stages` should exist, each stage after the one before. Those that the
    /// instance has besides are [unwanted](Self::unwanted). The record's `state` is carried over.
    pub fn in_stages(context: &Context<'_>, stages: Vec<Stage>) -> Result<Self, Halt> {
        let wanted = prepare(context, &stages)?;
        let record = Record {
            predecessors: context.predecessors(),
            state: context.record.state.clone(),
            ..Record::default()
        };
        let mut desired = Desired::new(record, Readiness::ready());
        let (mut gate, mut held_back, mut warnings) = (Gate::Open, Vec::new(), Vec::new());
        for stage in stages {
            let (mut next_gate, is_in_order) =
                (gate, stage.completion == Completion::AppliedInOrder);
            let blocker = |child, readiness| Blocker {
                child,
                readiness: Readiness {
                    stage: Some(stage.name),
                    ..readiness
                },
            };
            for child in &stage.children {
                let reference = child.reference();
                let (mut recorded, state) = (true, child_state::of(context, child)?);
                if child.policy().update == Update::Never
                    && (matches!(state, ChildState::Done)
                        || context.record.finished.contains(reference))
                {
                    desired.record.finished.insert(reference.clone());
                }
                match state {
                    ChildState::Done => {}
                    ChildState::Unhealthy(_) if is_in_order => {}
                    ChildState::Stuck(readiness)
                        if let Completion::BestEffort(reason) = stage.completion =>
                    {
                        warnings.push((reason, readiness.message));
                    }
                    ChildState::Unhealthy(readiness) | ChildState::Stuck(readiness) => {
                        let child = Some(reference.clone());
                        desired.blockers.push(blocker(child, readiness));
                        next_gate = Gate::Closed;
                        if is_in_order {
                            gate = Gate::Closed;
                        }
                    }
                    ChildState::Due(Due { action, is_repair }) => {
                        if is_repair || gate == Gate::Open {
                            desired.actions.push(*action);
                            if is_in_order {
                                desired.order = Order::UntilFailure;
                            }
                        } else if gate == Gate::Closed {
                            recorded = context.live(reference).is_some();
                            let is_shared = child.policy().ownership == Ownership::Share;
                            held_back.extend(is_shared.then(|| reference.clone()));
                        }
                        let instant = is_in_order
                            || (context.observe)(&reference.kind, child.manifest()).0
                                == Health::Healthy;
                        next_gate =
                            next_gate.max(if instant { Gate::Opening } else { Gate::Closed });
                    }
                }
                if recorded {
                    desired.record.children.insert(reference.clone());
                    let policy = child.policy();
                    if policy.ownership == Ownership::Share
                        || (policy.removal == Removal::Delete
                            && !child.is_collected_with(context.instance))
                    {
                        desired.needs_finalizing();
                    }
                }
            }
            if let Some(readiness) = stage.awaited
                && !(context.snapshot.skips_waits && readiness.state == State::Progressing)
            {
                desired.blockers.push(blocker(None, readiness));
                next_gate = Gate::Closed;
            }
            gate = next_gate;
        }
        // No attempt to create these will show that they exist, and need a claim.
        context.look_for(held_back)?;

        for (reference, leftover) in leftovers(context, &wanted) {
            desired.record.children.insert(reference.clone());
            match leftover {
                Err(failure) => desired.blockers.push(Blocker {
                    child: Some(reference.clone()),
                    readiness: failure.clone(),
                }),
                Ok(observed) if gate == Gate::Open => {
                    desired.drop_child(context, reference, observed);
                }
                Ok(_) => {}
            }
        }
        let all = desired.blockers.iter().map(|it| it.readiness.clone());
        desired.readiness = sum_up(all.collect()).unwrap_or_else(Readiness::ready);
        for (reason, message) in warnings.into_iter().take(NAMED_BLOCKERS) {
            desired.readiness.warn(reason, message);
        }
        Ok(desired)
    }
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
    let shared = children().filter(|child| child.policy().ownership == Ownership::Share);
    let in_question = shared.map(Child::reference).filter(|child| {
        context.failure(child).is_none() && !context.record.finished.contains(child)
    });
    if !context.has_no_past() {
        context.look_for(in_question.cloned())?;
    }
    Ok(wanted)
}
