//! The [`Driver`] itself.

use fleetward_driver::{
    Context, Desired, Driver, Drivers, GroupKind, Halt, Health, Instance, KindInfo, Readiness,
    Reason, Record, State, conditions, digest, release,
};
use fleetward_manifests::{
    inputs::Obstacle,
    instances::Instances,
    kinds::{CHART_RELEASE, SET},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    deploy::deploy,
    hooks,
    memory::Memory,
    objects::{Facts, RELEASE_NAME},
    removal,
    spec::Target,
    stage, status,
};

/// No event tells when a Helm that has left a revision pending has had its time.
const PENDING_POLL: SignedDuration = SignedDuration::from_mins(1);

/// The driver for `chartreleases.fleetward.io`.
#[derive(Clone, Debug)]
pub struct Helm(Instances);

impl Helm {
    /// The driver for a program that also has the drivers `others`, whose instances a chart may have.
    pub fn beside(others: &Drivers) -> Self {
        Self(Instances::of(others, &[SET, CHART_RELEASE]))
    }
}

/// The CRD of `ChartRelease`.
pub fn crd() -> Value {
    serde_saphyr::from_str(include_str!("../crd.yaml")).expect("the CRD is valid YAML")
}

impl Driver for Helm {
    fn info(&self) -> KindInfo {
        KindInfo {
            successor: Some(|child| {
                (child.annotation(RELEASE_NAME).is_some() || child.label("owner") == Some("helm"))
                    .then_some("helm")
            }),
            plans: Some(status::plans),
            ..self.0.info("helm", CHART_RELEASE, || vec![crd()])
        }
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let (mut target, mut memory) = (
            Target::of(context.instance)?,
            context.record.state::<Memory>(),
        );
        let (storing, held) = match stage::follow_spec(context, &target, &mut memory) {
            Ok(storing) => (storing, None),
            Err(Obstacle::Held(why)) => (None, Some(why)),
            // What runs is repaired, whatever is wrong with what is to follow it.
            Err(Obstacle::Halt(Halt::Invalid(invalid))) if memory.current.is_some() => {
                (None, Some(invalid.into()))
            }
            Err(Obstacle::Halt(Halt::Refused(refusal))) if memory.current.is_some() => {
                (None, Some(refusal.into()))
            }
            Err(Obstacle::Halt(halt)) => return Err(halt),
        };
        // Tests are of the revision that the spec stands for.
        target.runs_tests &= held.is_none();
        let mut desired = storing.map_or_else(|| deploy(context, &target, &mut memory), Ok)?;
        if let Some(why) = held {
            if (why.state, why.reason) == (State::Progressing, Reason::ChangedByHand) {
                desired.wake_at(context.now + PENDING_POLL);
            }
            desired.readiness = why;
        }
        if memory.staged.is_some() || memory.current.is_some() {
            desired.needs_finalizing();
        }
        // Until its first render has come to something, a release has nothing worth a write.
        let is_under_way = matches!(
            desired.readiness.reason,
            Reason::AwaitingSource | Reason::Rendering
        );
        if !(is_under_way && context.record.state.is_null() && memory.staged.is_none()) {
            desired.record.state = json!(memory);
        }
        Ok(desired)
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let (target, mut memory) = (
            Target::of(context.instance)?,
            context.record.state::<Memory>(),
        );
        let before = json!(memory);
        let mut desired = removal::finalize(context, &target, &mut memory)?;
        if json!(memory) != before {
            desired.record.state = json!(memory);
        }
        Ok(desired)
    }

    fn observe(&self, kind: &GroupKind, child: &Value) -> (Health, Value) {
        if child["type"] == release::TYPE {
            return (Health::Healthy, digest(child["data"].to_string()).into());
        }
        let (own, (health, mut facts)) = (Facts::in_object(child), self.0.observe(kind, child));
        for (key, fact) in json!(own).as_object().into_iter().flatten() {
            facts = if facts.is_object() { facts } else { json!({}) };
            facts[key] = fact.clone();
        }
        (
            if own.hook.is_some() {
                hooks::health(kind, child)
            } else {
                health
            },
            facts,
        )
    }

    fn status(
        &self,
        instance: &Instance,
        record: &Record,
        readiness: &Readiness,
        now: Timestamp,
    ) -> Value {
        let mut status = instance.status();
        conditions::set_standard(&mut status, readiness, instance.generation(), now);
        record
            .state::<Memory>()
            .current
            .iter()
            .for_each(|run| status::show(&mut status, run));
        status
    }
}
