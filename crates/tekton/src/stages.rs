//! Arranges a set's children in the planner's stages, and says what each one awaits.

use fleetward_driver::{
    Context, Desired, Halt, Health, ObjectRef, Query, Readiness, Reason, Stage, State,
};

use crate::{
    children::{Builder, live},
    kinds,
    listing::{Entry, Service},
    step::Step,
    workload::Facts,
};

pub fn build(
    context: &Context<'_>,
    entries: &[Entry],
    builder: &mut Builder<'_>,
) -> Result<Vec<Stage>, Halt> {
    // Asked for one by one, these would take a decision each.
    let served = entries.iter().filter(|it| it.service == Service::Served);
    let wanted = served.map(|entry| &entry.reference);
    context.locate_children(
        wanted
            .clone()
            .filter(|it| !context.record.finished.contains(it)),
    )?;
    context.load_inputs(
        wanted
            .filter(|it| kinds::is_workload(&it.kind))
            .map(Query::autoscalers_beside),
    )?;

    let mut stages = Vec::new();
    for step in Step::ALL {
        let mut children = Vec::new();
        // Whatever is awaited ends a stage, and so holds back the rest of the list.
        let mut end_stage = |children, awaited| {
            let stage = Stage::new(step.name(), children).in_order();
            stages.push(stage.done_once_applied().awaiting(awaited));
        };
        for entry in entries {
            if Step::applying(&entry.reference.kind) == step && entry.service == Service::Served {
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
    if entry.service != Service::Served {
        return Ok((Step::applying(kind) == step).then(|| unserved(entry)));
    }
    let message = match step {
        Step::StatefulSets if *kind == kinds::STATEFUL_SET => {
            format!("{name} statefulset is not ready")
        }
        _ if *kind == kinds::DEPLOYMENT && Step::awaiting_deployment(name) == step => {
            format!("{name} deployment not ready")
        }
        Step::JobsComplete if *kind == kinds::JOB => return unfinished(context, reference),
        _ => return Ok(None),
    };
    Ok(match live(context, reference)?.map(|live| &live.health) {
        Some(Health::Healthy) => None,
        Some(Health::Failed(why)) => {
            let message = format!("{message}: {why}");
            Some(Readiness::new(State::Failed, Reason::ChildFailed, message))
        }
        _ => Some(Readiness::new(State::Progressing, Reason::Waiting, message)),
    })
}

fn unfinished(context: &Context<'_>, job: &ObjectRef) -> Result<Option<Readiness>, Halt> {
    if context.record.finished.contains(job) {
        return Ok(None);
    }
    Ok(match live(context, job)?.map(|live| &live.health) {
        Some(Health::Healthy) => None,
        Some(Health::Failed(why)) => Some(Readiness::new(
            State::Failed,
            Reason::ChildFailed,
            format!("{job}: {why}"),
        )),
        _ => Some(Readiness::new(
            State::Progressing,
            Reason::Waiting,
            format!("waiting for {job} to complete"),
        )),
    })
}

fn unserved(entry: &Entry) -> Readiness {
    let api_version = entry.manifest["apiVersion"].as_str().unwrap_or_default();
    let (path, kind) = (
        entry.path(),
        format!("{} in {api_version}", entry.reference.kind.kind),
    );
    if entry.service == Service::Expected {
        let message = format!("{path}: waiting for the cluster to serve {kind}");
        Readiness::new(State::Progressing, Reason::AwaitingCrd, message)
    } else {
        let message = format!("{path}: the cluster does not serve {kind}");
        Readiness::new(State::Failed, Reason::NotServed, message)
    }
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

/// Every step has passed, and what is left over has to stay for now.
pub fn pruning_waits(why: String) -> Readiness {
    Readiness {
        stage: Some(Step::Prune.name()),
        ..Readiness::new(State::Progressing, Reason::Waiting, why)
    }
}

/// The first blocker ends the pass, so it alone is the readiness. It names its place in the list.
pub fn first_blocker(desired: &Desired, entries: &[Entry]) -> Option<Readiness> {
    let blocker = desired.blockers().first()?;
    let mut readiness = blocker.readiness.clone();
    let is_at_fault = |entry: &&Entry| Some(&entry.reference) == blocker.child.as_ref();
    if let Some(entry) = entries.iter().find(is_at_fault) {
        readiness.message = format!("{}: {}", entry.path(), readiness.message);
    }
    readiness.stage.get_or_insert(Step::Prune.name());
    Some(readiness)
}
