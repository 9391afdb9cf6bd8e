//! The [`Driver`] itself.

use fleetward_driver::{
    Allowances, Context, Desired, Driver, Drivers, GroupKind, Halt, Health, Instance, KindInfo,
    Operator, Readiness, Record, conditions, crd::defined_by, rule,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    children,
    gather::{Gathered, Obstacle, gather},
    health,
    kinds::SET,
    memory::Memory,
    removal, stages,
    store::{self, Stored},
};

/// The driver for `manifestsets.fleetward.io`.
#[derive(Clone, Debug)]
pub struct Manifests {
    instances: Vec<GroupKind>,
    /// The drivers' namespaced kinds. Listing one gains a tenant nothing, since it is confined in its turn.
    allowed: Vec<GroupKind>,
}

impl Manifests {
    /// The driver for a program that also has the drivers `others`, whose instances a set may list.
    pub fn beside(others: &Drivers) -> Self {
        let instances = others.iter().map(|it| it.resource().kind);
        let defined = others
            .iter()
            .flat_map(|it| (it.info.crds)())
            .filter_map(|it| defined_by(&it));
        let allowed = defined.filter_map(|(kind, is_namespaced)| is_namespaced.then_some(kind));
        Self {
            instances: instances.chain([SET.kind]).collect(),
            allowed: allowed.chain([SET.kind]).collect(),
        }
    }
}

/// The CRD of `ManifestSet`.
pub fn crd() -> Value {
    serde_saphyr::from_str(include_str!("../crd.yaml")).expect("the CRD is valid YAML")
}

impl Driver for Manifests {
    fn info(&self) -> KindInfo {
        // A set may list anything, including roles that grant more than these.
        let permissions = vec![
            rule(
                "*",
                &["*"],
                &["get", "list", "watch", "create", "patch", "delete"],
            ),
            rule(
                "rbac.authorization.k8s.io",
                &["roles", "clusterroles"],
                &["bind", "escalate"],
            ),
        ];
        KindInfo {
            allowances: Allowances {
                children: self.allowed.clone(),
                ..Allowances::default()
            },
            operator: Operator::Stays,
            ..KindInfo::new("manifests", SET, || vec![crd()], permissions)
        }
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let before: Memory = context.record.state();
        let read = || {
            before
                .applied
                .as_ref()
                .map_or(Ok(None), |it| Stored::read(context, it))
        };
        let (stored, provenance) = (read()?, before.applied.as_ref().map(|it| &it.provenance));
        let followed = gather(context, provenance, stored.is_some()).and_then(|gathered| {
            let stored = match (gathered, stored) {
                (Gathered::New(stored), _) => stored,
                (Gathered::Unchanged(provenance), stored) => {
                    let mut stored = stored.expect("only what is stored can be unchanged");
                    stored.applied.provenance = provenance;
                    stored
                }
            };
            Ok(stages::install(context, stored, &before)?)
        });
        let obstacle = match followed {
            Ok(desired) => return Ok(desired),
            Err(Obstacle::Halt(needs @ Halt::Needs(_))) => return Err(needs),
            Err(obstacle) => obstacle,
        };
        // What was last applied is repaired, whatever is wrong with what is to follow it.
        let repair = match read()?.map(|stored| stages::install(context, stored, &before)) {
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
        let facts = store::facts(child).unwrap_or_else(|| children::facts(child));
        (
            health::of(kind, child, self.instances.contains(kind)),
            facts,
        )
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
