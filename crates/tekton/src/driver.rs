//! The [`Driver`] itself.

use fleetward_engine::{
    Action, Context, Decision, Driver, GroupKind, Halt, Health, Instance, ObjectRef, Propagation,
    Record, Resource, State, Survey, Verdict, clean_up_in_order, plan, rule,
};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use crate::{
    children::{
        Builder, {self},
    },
    filled_in, kinds,
    listing::{
        Entry, Service, {self},
    },
    memory::{Dropped, Memory},
    overlap::{
        Listed, {self},
    },
    replacement, stages, status,
    step::Step,
    workload::{
        Facts, {self},
    },
};

const FINALIZER: &str = "tektoninstallersets.operator.tekton.dev";

/// The driver for `tektoninstallersets.operator.tekton.dev`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tekton;

impl Tekton {
    fn install(context: &Context<'_>) -> Result<Decision, Halt> {
        let Some(before) = Memory::of(context.record) else {
            let why = "a later release stored this set's state: upgrade Fleetward";
            let verdict = Verdict::new(State::Failed, "Unsupported", why);
            return Ok(Decision::new(context.record.clone(), verdict));
        };
        let entries = listing::read(context)?;
        context.admit(entries.iter().map(|entry| &entry.reference))?;
        let mut builder = Builder::new(context, &before)?;
        let mut decision = plan(context, stages::build(context, &entries, &mut builder)?)?;
        if let Some(verdict) = stages::first_obstacle(&decision, &entries) {
            decision.verdict = verdict;
        }
        if entries.iter().any(|entry| entry.service != Service::Served) {
            // A new CRD wakes the set, but its kind is served only a moment later.
            context.survey(Survey::of(kinds::CRD))?;
            decision.retry();
        }
        if let Some(time) = builder.next_replacement {
            decision.wake_at(time);
        }
        let Builder {
            mut memory,
            rotated,
            ..
        } = builder;
        memory.dropped = hold_back_pruning(context, &entries, before.dropped, &mut decision)?;
        memory.outgoing =
            replacement::hand_over(context, &entries, before.outgoing, &mut decision)?;
        memory.store(&mut decision);
        for secret in rotated {
            let note =
                format!("{secret} keeps values that someone set in place of the listed ones");
            decision.verdict.warn("SecretRotated", note);
        }
        Ok(decision)
    }
}

impl Driver for Tekton {
    fn name(&self) -> &'static str {
        "tekton"
    }

    fn resource(&self) -> Resource {
        kinds::SET
    }

    fn crds(&self) -> Vec<Value> {
        vec![serde_saphyr::from_str(include_str!("../crd.yaml")).expect("the CRD is valid YAML")]
    }

    fn permissions(&self) -> Vec<PolicyRule> {
        // A set may list anything, including roles that grant more than these.
        let verbs = ["get", "list", "watch", "create", "patch", "delete"];
        vec![
            rule("*", &["*"], &verbs),
            rule(
                "rbac.authorization.k8s.io",
                &["roles", "clusterroles"],
                &["bind", "escalate"],
            ),
            rule("*", &["*/finalizers"], &["update"]),
        ]
    }

    fn decide(&self, context: &Context<'_>) -> Result<Decision, Halt> {
        let mut decision = match Self::install(context) {
            Err(Halt::Invalid(invalid)) => Decision::new(context.record.clone(), invalid.into()),
            decided => decided?,
        };
        decision.finalizers.insert(FINALIZER.into(), true);
        Ok(decision)
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Decision, Halt> {
        let rank = |child: &ObjectRef| {
            let step = Step::applying(&child.kind);
            (step != Step::StatefulSets).then_some(step as usize)
        };
        let mut decision = clean_up_in_order(context, rank, |child| {
            children::is_collected(child) || kinds::is_protected(&child.kind)
        })?;
        overlap::pass_on(context, &mut decision)?;
        if decision
            .actions
            .iter()
            .all(|it| it.target().kind == kinds::JOB)
        {
            decision.propagation = Propagation::Foreground;
        }
        if decision.lets_go() {
            decision.finalizers.insert(FINALIZER.into(), false);
        }
        Ok(decision)
    }

    fn status(&self, instance: &Instance, _: &Record, verdict: &Verdict, now: Timestamp) -> Value {
        status::after(instance, verdict, now)
    }

    fn replaces_operator(&self) -> bool {
        false
    }

    fn health(&self, kind: &GroupKind, child: &Value) -> Health {
        workload::health(kind, child)
    }

    fn facts(&self, kind: &GroupKind, child: &Value) -> Value {
        if kinds::is_workload(kind) {
            Facts::extract(kind, child)
        } else {
            filled_in::facts(kind, child)
        }
    }
}

/// Takes out of `decision` the pruning that has to wait. Returns since when, if time is to end that.
fn hold_back_pruning(
    context: &Context<'_>,
    entries: &[Entry],
    earlier: Option<Dropped>,
    decision: &mut Decision,
) -> Result<Option<Dropped>, Halt> {
    let prunes = |action: &Action| {
        let is_listed = |child: &ObjectRef| entries.iter().any(|entry| entry.reference == *child);
        matches!(action, Action::Delete(child, _) if !is_listed(child))
    };
    if !decision.actions.iter().any(prunes) {
        // A deletion that was refused is tried again with backoff, and with no further grace.
        let was_refused = (decision.obstacles.iter()).any(|it| it.verdict.stage.is_none());
        return Ok(earlier.filter(|_| was_refused));
    }
    let mut wait = |message: String| {
        decision.actions.retain(|action| !prunes(action));
        decision.verdict = Verdict {
            stage: Some(Step::Prune.name()),
            ..Verdict::new(State::Progressing, "Waiting", message)
        };
    };
    if let Some(workload) = stages::rolling_out(context, entries)? {
        wait(format!("pruning waits for the rollout of {workload}"));
        return Ok(None);
    }
    if !overlap::has_peers(context)? {
        return Ok(None);
    }
    let dropped = Dropped::since(earlier, context);
    if context.now < dropped.end_of_grace() {
        wait("pruning waits a moment, in case another set takes what this one dropped".into());
        decision.wake_at(dropped.end_of_grace());
    } else {
        // The other set's claim, or its dropping the object too, wakes this one.
        let listed = Listed::by_peers(context)?;
        let is_spared = |action: &Action| prunes(action) && listed.includes(action.target());
        decision.actions.retain(|action| !is_spared(action));
    }
    Ok(Some(dropped))
}
