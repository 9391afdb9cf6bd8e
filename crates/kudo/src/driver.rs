//! The [`Driver`] itself.

use fleetward_engine::{
    Allowances, Context, Decision, Driver, GroupKind, Halt, Health, Instance, Progress, Record,
    Resource, Secrets, Verdict, clean_up,
};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use crate::{
    children, health, inventory, kinds, plans, secrets, spec, status,
    turn::{FINALIZER, Turn},
};

/// The driver for `instances.kudo.dev`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Kudo;

impl Driver for Kudo {
    fn name(&self) -> &'static str {
        "kudo"
    }

    fn resource(&self) -> Resource {
        spec::INSTANCE
    }

    fn crds(&self) -> Vec<Value> {
        spec::crds()
    }

    fn permissions(&self) -> Vec<PolicyRule> {
        kinds::permissions()
    }

    /// A dependency is an Instance in the same namespace, and so is confined alike.
    fn allowances(&self) -> Allowances {
        Allowances {
            children: vec![spec::INSTANCE.kind],
            ..Allowances::default()
        }
    }

    fn secrets(&self, instance: &Instance, record: &Record, found: &mut Secrets) {
        secrets::find(instance, record, found);
    }

    fn decide(&self, context: &Context<'_>) -> Result<Decision, Halt> {
        Turn::play(context, Turn::decide)
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Decision, Halt> {
        if context
            .instance
            .finalizers()
            .iter()
            .any(|name| name == FINALIZER)
        {
            Turn::play(context, Turn::finalize)
        } else {
            clean_up(context)
        }
    }

    fn finalizer(&self) -> Option<&'static str> {
        Some(FINALIZER)
    }

    fn depends_on_history(&self) -> bool {
        true
    }

    fn status(
        &self,
        instance: &Instance,
        record: &Record,
        verdict: &Verdict,
        now: Timestamp,
    ) -> Value {
        status::after(instance, record, verdict, now)
    }

    fn plans(&self, instance: &Instance) -> Vec<Progress> {
        plans::of(instance)
    }

    fn health(&self, kind: &GroupKind, child: &Value) -> Health {
        health::of(kind, child)
    }

    fn facts(&self, kind: &GroupKind, child: &Value) -> Value {
        match kinds::parts(kind) {
            ("", "Secret") => inventory::facts(child),
            ("", "Pod") | ("batch", "Job") => children::facts(child),
            _ => Value::Null,
        }
    }
}
