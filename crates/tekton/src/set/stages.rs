//! Arranges a set's children in the planner's stages, and says what each one awaits.

use fleetward_driver::{
    Completion, Context, Desired, Halt, Health, ObjectRef, Query, Readiness, Stage, listing::Entry,
};
use strum::IntoEnumIterator;

use super::{
    children::{Builder, live},
    protocol,
    step::Step,
    workload::Facts,
};
use crate::kinds;

pub fn build(
    context: &Context<'_>,
    entries: &[Entry],
    builder: &mut Builder<'_>,
) -> Result<Vec<Stage>, Halt> {
    // Asked for one by one, these would take a decision each.
    let served = entries.iter().filter(|it| it.unserved.is_none());
    let wanted = served.map(|entry| &entry.reference);
    let unfinished = wanted
        .clone()
        .filter(|it| !context.record.finished.contains(it));
    context.locate_children(unfinished)?;
    let workloads = wanted.filter(|it| kinds::is_workload(&it.kind));
    context.load_inputs(workloads.map(Query::autoscalers_beside))?;

    let mut stages = Vec::new();
    for step in Step::iter() {
        let mut children = Vec::new();
        // Whatever is awaited ends a stage, and so holds back the rest of the list.
        let mut end_stage = |children, awaited| {
            stages.push(Stage {
                name: step.name(),
                children,
                completion: Completion::AppliedInOrder,
                awaited,
            });
        };
        for entry in entries {
            if Step::applying(&entry.reference.kind) == step && entry.unserved.is_none() {
                children.push(builder.child(entry)?);
            }
            if let Some(awaited) = awaited(context, step, entry)? {
                end_stage(std::mem::take(&mut children), Some(awaited));
            }
        }
        end_stage(children, None);
    }
    Ok(stages)
}

/// What `step` still awaits of `entry`.
fn awaited(context: &Context<'_>, step: Step, entry: &Entry) -> Result<Option<Readiness>, Halt> {
    let reference = &entry.reference;
    let (kind, name) = (&reference.kind, &reference.name);
    if let Some(unserved) = &entry.unserved {
        return Ok((Step::applying(kind) == step).then(|| unserved.clone()));
    }
    if step == Step::RolledOut && protocol::has_our_parent(context.instance) {
        let workload = rolling_out(context, std::slice::from_ref(entry))?;
        return Ok(workload.map(|it| Readiness::waiting(format!("{it} is rolling out"))));
    }
    let message = match step {
        Step::StatefulSets if *kind == kinds::STATEFUL_SET => {
            format!("{name} statefulset is not ready")
        }
        _ if *kind == kinds::DEPLOYMENT && Step::awaiting_deployment(name) == step => {
            format!("{name} deployment not ready")
        }
        Step::JobsComplete
            if *kind == kinds::JOB && !context.record.finished.contains(reference) =>
        {
            format!("waiting for {reference} to complete")
        }
        _ => return Ok(None),
    };
    Ok(match live(context, reference)?.map(|live| &live.health) {
        Some(Health::Healthy) => None,
        Some(Health::Failed(why)) if *kind == kinds::JOB => {
            Some(Readiness::child_failed(reference, why))
        }
        Some(Health::Failed(why)) => Some(Readiness::child_failed(message, why)),
        _ => Some(Readiness::waiting(message)),
    })
}

/// The first workload that is ready only thanks to pods of an earlier spec. Those may still need
/// what the list has dropped.
pub fn rolling_out<'a>(
    context: &Context<'_>,
    entries: &'a [Entry],
) -> Result<Option<&'a ObjectRef>, Halt> {
    let references = entries.iter().map(|entry| &entry.reference);
    for workload in references.filter(|it| kinds::is_workload(&it.kind)) {
        if live(context, workload)?.is_some_and(|live| Facts::of(live).is_rolling_out) {
            return Ok(Some(workload));
        }
    }
    Ok(None)
}

/// Every step has passed, and `why` holds up what is left over.
pub fn in_last_step(why: Readiness) -> Readiness {
    let stage = Some(Step::Prune.name());
    Readiness { stage, ..why }
}

/// The first blocker ends the installation, so it alone is the readiness. It names its place in the list.
pub fn first_blocker(desired: &Desired, entries: &[Entry]) -> Option<Readiness> {
    let blocker = desired.blockers().first()?;
    let mut readiness = blocker.readiness.clone();
    let is_at_fault = |entry: &&Entry| Some(&entry.reference) == blocker.child.as_ref();
    if let Some(entry) = entries.iter().find(is_at_fault) {
        readiness.message = format!("{}: {}", entry.place, readiness.message);
    }
    readiness.stage.get_or_insert(Step::Prune.name());
    Some(readiness)
}
