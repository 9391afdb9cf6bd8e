//! Arranges a set's children in the planner's stages, and says what each one awaits.

use fleetward_engine::{Context, Decision, Halt, Health, ObjectRef, Query, Stage, State, Verdict};

use crate::{
    children::{Builder, live},
    kinds,
    listing::{Entry, Service},
    step::Step,
    workload::Facts,
};

/// The reason while a kind whose CRD the set has installed is not served yet. That is no failure.
pub const AWAITING_CRD: &str = "AwaitingCrd";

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
fn awaited(context: &Context<'_>, step: Step, entry: &Entry) -> Result<Option<Verdict>, Halt> {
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
            Some(Verdict::new(State::Failed, "ChildFailed", message))
        }
        _ => Some(Verdict::new(State::Progressing, "Waiting", message)),
    })
}

fn unfinished(context: &Context<'_>, job: &ObjectRef) -> Result<Option<Verdict>, Halt> {
    if context.record.finished.contains(job) {
        return Ok(None);
    }
    Ok(match live(context, job)?.map(|live| &live.health) {
        Some(Health::Healthy) => None,
        Some(Health::Failed(why)) => Some(Verdict::new(
            State::Failed,
            "ChildFailed",
            format!("{job}: {why}"),
        )),
        _ => Some(Verdict::new(
            State::Progressing,
            "Waiting",
            format!("waiting for {job} to complete"),
        )),
    })
}

fn unserved(entry: &Entry) -> Verdict {
    let api_version = entry.manifest["apiVersion"].as_str().unwrap_or_default();
    let (path, kind) = (
        entry.path(),
        format!("{} in {api_version}", entry.reference.kind.kind),
    );
    if entry.service == Service::Expected {
        let message = format!("{path}: waiting for the cluster to serve {kind}");
        Verdict::new(State::Progressing, AWAITING_CRD, message)
    } else {
        let message = format!("{path}: the cluster does not serve {kind}");
        Verdict::new(State::Failed, "NotServed", message)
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

/// The first obstacle ends the pass, so it alone is the verdict. It names its place in the list.
pub fn first_obstacle(decision: &Decision, entries: &[Entry]) -> Option<Verdict> {
    let obstacle = decision.obstacles.first()?;
    let mut verdict = obstacle.verdict.clone();
    let is_at_fault = |entry: &&Entry| Some(&entry.reference) == obstacle.child.as_ref();
    if let Some(entry) = entries.iter().find(is_at_fault) {
        verdict.message = format!("{}: {}", entry.path(), verdict.message);
    }
    verdict.stage.get_or_insert(Step::Prune.name());
    Some(verdict)
}
