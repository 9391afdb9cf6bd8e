//! The [`Driver`] itself.

use fleetward_driver::{
    Context, Desired, Driver, GroupKind, Halt, Health, Instance, KindInfo, ObjectRef, Operator,
    Propagation, Prune, Readiness, Reason, Record,
    listing::{self, Entry, Listed},
    rule,
};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    children::{self, Builder},
    filled_in,
    memory::{Dropped, Memory},
    protocol, replacement, stages, status,
    step::Step,
    workload::{self, Facts},
};
use crate::kinds;

const FINALIZER: &str = "tektoninstallersets.operator.tekton.dev";

/// The driver for `tektoninstallersets.operator.tekton.dev`.
#[derive(Clone, Copy, Debug, Default)]
pub struct SetDriver;

impl Driver for SetDriver {
    fn info(&self) -> KindInfo {
        // A set may list anything, including roles that grant more than these.
        let verbs = ["get", "list", "watch", "create", "patch", "delete"];
        let permissions = vec![
            rule("*", &["*"], &verbs),
            rule(
                "rbac.authorization.k8s.io",
                &["roles", "clusterroles"],
                &["bind", "escalate"],
            ),
            rule("*", &["*/finalizers"], &["update"]),
        ];
        let crds = || {
            vec![serde_saphyr::from_str(include_str!("crd.yaml")).expect("the CRD is valid YAML")]
        };
        KindInfo {
            finalizer: Some(FINALIZER),
            operator: Operator::Stays,
            ..KindInfo::new("tekton", kinds::SET, crds, permissions)
        }
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let mut desired = match install(context) {
            Err(Halt::Invalid(invalid)) => Desired::unchanged(context, invalid.into()),
            other => other?,
        };
        desired.finalizer = Some(true);
        Ok(desired)
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let rank = |child: &ObjectRef| {
            let step = Step::applying(&child.kind);
            (step != Step::StatefulSets).then_some(step as usize)
        };
        let mut desired = Desired::after_deletion_in_order(context, rank, |child| {
            children::is_collected(child) || kinds::is_protected(&child.kind)
        })?;
        if !desired.unwanted().is_empty() {
            // A set that is being deleted cannot wait for the others' claims.
            let listed = Listed::by_peers(context)?;
            desired.prune(context, |child| match child {
                _ if listed.includes(child) => Prune::Release,
                _ if child.kind == kinds::JOB => Prune::Delete(Propagation::Foreground),
                _ => Prune::DELETE,
            });
        }
        Ok(desired)
    }

    fn observe(&self, kind: &GroupKind, child: &Value) -> (Health, Value) {
        let facts = if kinds::is_workload(kind) {
            Facts::extract(kind, child)
        } else {
            filled_in::facts(kind, child)
        };
        (workload::health(kind, child), facts)
    }

    fn status(
        &self,
        instance: &Instance,
        _: &Record,
        readiness: &Readiness,
        now: Timestamp,
    ) -> Value {
        status::after(instance, readiness, now)
    }
}

fn install(context: &Context<'_>) -> Result<Desired, Halt> {
    let before: Memory = context.record.state();
    let entries = listing::read(context)?;
    context.admit(entries.iter().map(|entry| &entry.reference))?;
    let mut builder = Builder::new(context, &before)?;
    let stages = stages::build(context, &entries, &mut builder)?;
    let Builder {
        mut memory,
        rotated,
        next_replacement,
        reselected,
        ..
    } = builder;
    memory.outgoing.clone_from(&before.outgoing);
    if let Some(mut desired) =
        replacement::take_replica_sets(context, &reselected, &mut memory.outgoing)?
    {
        memory.store(&mut desired.record);
        return Ok(desired);
    }

    let mut desired = Desired::in_stages(context, stages)?;
    if let Some(readiness) = stages::first_blocker(&desired, &entries) {
        desired.readiness = readiness;
    }
    if let Some(time) = next_replacement {
        desired.wake_at(time);
    }
    memory.dropped = prune(context, &entries, before.dropped, &mut desired)?;
    replacement::retire_replica_sets(context, &entries, &mut memory.outgoing, &mut desired)?;
    memory.store(&mut desired.record);
    for secret in rotated {
        let note = format!("{secret} keeps values that someone set in place of the listed ones");
        desired.readiness.warn(Reason::SecretRotated, note);
    }
    Ok(desired)
}

/// Prunes what the list has dropped, unless that has to wait. Returns since when it has been
/// dropped, if time is to end the wait.
///
/// Another set that lists an object normally has its claim on it by then, and the engine passes it
/// on. The wait covers the moments in which it does not have that yet.
fn prune(
    context: &Context<'_>,
    entries: &[Entry],
    earlier: Option<Dropped>,
    desired: &mut Desired,
) -> Result<Option<Dropped>, Halt> {
    if desired.unwanted().is_empty() {
        // A deletion that was refused is tried again with backoff, and with no further grace.
        let was_refused = (desired.blockers().iter()).any(|it| it.readiness.stage.is_none());
        return Ok(earlier.filter(|_| was_refused));
    }
    if protocol::holds_pruning(context.instance) {
        return Ok(None);
    }
    if let Some(workload) = stages::rolling_out(context, entries)? {
        let why = format!("pruning waits for the rollout of {workload}");
        desired.readiness = stages::in_last_step(Readiness::waiting(why));
        return Ok(None);
    }
    if !listing::has_peers(context)? {
        desired.prune(context, |_| Prune::DELETE);
        return Ok(None);
    }
    let dropped = Dropped::since(earlier, context);
    if context.now < dropped.end_of_grace() {
        let why = "pruning waits a moment, in case another set takes what this one dropped";
        desired.readiness = stages::in_last_step(Readiness::waiting(why));
        desired.wake_at(dropped.end_of_grace());
    } else {
        // The other set's claim, or its dropping the object too, wakes this one.
        let listed = Listed::by_peers(context)?;
        desired.prune(context, |it| {
            if listed.includes(it) {
                Prune::Later
            } else {
                Prune::DELETE
            }
        });
    }
    Ok(Some(dropped))
}
