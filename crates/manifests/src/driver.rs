//! The [`Driver`] itself.

use fleetward_driver::{
    Context, Desired, Driver, Drivers, GroupKind, Halt, Health, Instance, KindInfo, Readiness,
    Record, conditions,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    gather::gather, inputs::Obstacle, instances::Instances, kinds::SET, memory::Memory, removal,
    stages, store::Stored,
};

/// The driver for `manifestsets.fleetward.io`.
#[derive(Clone, Debug)]
pub struct Manifests(Instances);

impl Manifests {
    /// The driver for a program that also has the drivers `others`, whose instances a set may list.
    pub fn beside(others: &Drivers) -> Self {
        Self(Instances::of(others, &[SET]))
    }
}

/// The CRD of `ManifestSet`.
pub fn crd() -> Value {
    serde_saphyr::from_str(include_str!("../crd.yaml")).expect("the CRD is valid YAML")
}

impl Driver for Manifests {
    fn info(&self) -> KindInfo {
        self.0.info("manifests", SET, || vec![crd()])
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let before: Memory = context.record.state();
        let install = |(stored, provenance)| stages::install(context, stored, provenance, &before);
        let followed = gather(context, &before).and_then(|gathered| Ok(install(gathered)?));
        let obstacle = match followed {
            Ok(desired) => return Ok(desired),
            Err(Obstacle::Halt(needs @ Halt::Needs(_))) => return Err(needs),
            Err(obstacle) => obstacle,
        };
        // What was last applied is repaired, whatever is wrong with what is to follow it.
        let last = before.applied.clone().map(|it| {
            Ok::<_, Halt>(Stored::read(context, it.receipt)?.map(|stored| (stored, it.provenance)))
        });
        let repair = match last.transpose()?.flatten().map(install) {
            Some(Err(needs @ Halt::Needs(_))) => return Err(needs),
            repair => repair.and_then(Result::ok),
        };
        let readiness = match obstacle {
            Obstacle::Held(readiness) => readiness,
            Obstacle::Halt(Halt::Invalid(invalid)) if repair.is_some() => invalid.into(),
            Obstacle::Halt(Halt::Refused(refusal)) if repair.is_some() => refusal.into(),
            Obstacle::Halt(halt) => return Err(halt),
        };
        let mut desired = repair.unwrap_or_else(|| Desired::unchanged(context, Readiness::ready()));
        desired.readiness = readiness;
        Ok(desired)
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        removal::finalize(context)
    }

    fn observe(&self, kind: &GroupKind, child: &Value) -> (Health, Value) {
        self.0.observe(kind, child)
    }

    fn status(
        &self,
        set: &Instance,
        record: &Record,
        readiness: &Readiness,
        now: Timestamp,
    ) -> Value {
        let mut status = set.status();
        conditions::set_standard(&mut status, readiness, set.generation(), now);
        if let Some(applied) = record.state::<Memory>().applied {
            let digests: Vec<_> = applied
                .provenance
                .artifacts
                .iter()
                .map(|it| format!("sha256:{it}"))
                .collect();
            status["objects"] = applied.objects.into();
            status["digests"] = json!((!digests.is_empty()).then_some(digests));
        }
        status
    }
}
