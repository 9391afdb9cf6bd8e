//! The [`Driver`] itself.

use fleetward_driver::{
    Context, Desired, Driver, GroupKind, Halt, Health, Instance, KindInfo, Readiness, Record,
};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    install::{self, install},
    layout,
    memory::Memory,
    secrets, upgrade,
};
use crate::{
    kinds::{self, Component, Parent},
    parent::{self, backup, removal, sets::Existing, status},
    spec::crd,
};

/// The driver for one component's kind.
pub struct ComponentDriver(pub Component);

impl Driver for ComponentDriver {
    fn info(&self) -> KindInfo {
        let crds: fn() -> Vec<Value> = match self.0 {
            Component::Pipeline => || vec![crd(Parent::Component(Component::Pipeline))],
            Component::Trigger => || vec![crd(Parent::Component(Component::Trigger))],
            Component::Dashboard => || vec![crd(Parent::Component(Component::Dashboard))],
            Component::Chain => || vec![crd(Parent::Component(Component::Chain))],
            Component::Result => || vec![crd(Parent::Component(Component::Result))],
        };
        KindInfo {
            upgrades: Some(upgrade::UPGRADES),
            ..parent::info(Parent::Component(self.0), crds)
        }
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let sets = Existing::find(context, layout::types(self.0))?;
        let before = Memory::recall(context, sets.are_inherited());
        let mut memory = before.clone();
        let mut desired = match install(context, self.0, &sets, &mut memory) {
            Ok(desired) => desired,
            // The sets go on repairing what they list.
            Err(obstacle) => {
                memory = before;
                parent::held_up(context, obstacle, |it| sets.announce_takeover(context, it))?
            }
        };
        if memory.namespace.is_some() {
            desired.finalizer = Some(true);
            desired.version = memory.running.as_ref().map(ToString::to_string);
            memory.store(&mut desired.record);
        }
        upgrade::conclude(&mut desired);
        Ok(desired)
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let (spec, mut kept) = (context.instance.spec::<Value>()?, Vec::new());
        if let Some(namespace) = spec["targetNamespace"].as_str().filter(|it| !it.is_empty()) {
            kept.push(kinds::NAMESPACE.object(None, namespace));
            kept.extend(
                secrets::names(self.0)
                    .iter()
                    .map(|it| kinds::SECRET.object(Some(namespace), it)),
            );
        }
        removal::finalize(context, Some(self.0.operand()), kept)
    }

    fn observe(&self, kind: &GroupKind, child: &Value) -> (Health, Value) {
        parent::observe(kind, child)
    }

    fn status(
        &self,
        instance: &Instance,
        record: &Record,
        readiness: &Readiness,
        now: Timestamp,
    ) -> Value {
        let mut steps = install::STEPS.to_vec();
        steps.retain(|it| self.0 != Component::Pipeline || *it != install::DEPENDENCIES);
        let mut status = status::after(instance, &steps, readiness, now);
        let memory: Memory = record.state();
        if let Some(version) = &memory.running {
            status["version"] = format!("v{version}").into();
            backup::write(&mut status, record);
        }
        status
    }
}
