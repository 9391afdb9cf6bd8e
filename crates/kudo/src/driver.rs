//! The [`Driver`] itself.

use fleetward_driver::{
    Allowances, Context, Desired, Driver, GroupKind, Halt, Health, Instance, KindInfo, Readiness,
    Record,
};
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    children, health, inventory, kinds, plans,
    reconcile::{FINALIZER, InstanceReconcile},
    secrets, spec, status,
};

/// The driver for `instances.kudo.dev`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Kudo;

impl Driver for Kudo {
    fn info(&self) -> KindInfo {
        KindInfo {
            // A dependency is an Instance in the same namespace, and so is confined alike.
            allowances: Allowances {
                children: vec![spec::INSTANCE.kind],
                ..Allowances::default()
            },
            finalizer: Some(FINALIZER),

            secrets: secrets::find,
            plans: Some(plans::of),
            ..KindInfo::new("kudo", spec::INSTANCE, spec::crds, kinds::permissions())
        }
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        InstanceReconcile::run(context, InstanceReconcile::decide)
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        if (context.instance.finalizers().iter()).any(|name| name == FINALIZER) {
            InstanceReconcile::run(context, InstanceReconcile::finalize)
        } else {
            Desired::after_deletion(context)
        }
    }

    fn observe(&self, kind: &GroupKind, child: &Value) -> (Health, Value) {
        let facts = match kinds::parts(kind) {
            ("", "Secret") => inventory::facts(child),
            ("", "Pod") | ("batch", "Job") => children::facts(child),
            _ => Value::Null,
        };
        (health::of(kind, child), facts)
    }

    fn status(
        &self,
        instance: &Instance,
        record: &Record,
        readiness: &Readiness,
        now: Timestamp,
    ) -> Value {
        status::after(instance, record, readiness, now)
    }
}
