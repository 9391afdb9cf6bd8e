//! The [`Driver`] itself.

use fleetward_driver::{
    Context, Desired, Driver, GroupKind, Halt, Health, Instance, Invalid, KindInfo, Operator,
    Readiness, Record,
};
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    claim,
    facts::Facts,
    images::Pins,
    kinds,
    layout::Layout,
    pki,
    render::{Blueprint, Rendering, kafka, stores},
    sidecars::{
        Sidecars, {self},
    },
    spec::Spec,
    status,
    takeover::Takeover,
    upgrade, version,
};

/// The driver for `jaegers.jaegertracing.io`.
#[derive(Clone)]
pub struct Jaeger {
    generate_key: fn() -> String,
}

impl Default for Jaeger {
    fn default() -> Self {
        Self {
            generate_key: pki::generate_key,
        }
    }
}

impl Jaeger {
    /// Takes the keys for Elasticsearch's certificates from `generate_key`, as PEM text. By default
    /// they are RSA-4096 keys.
    pub fn with_keys(generate_key: fn() -> String) -> Self {
        Self { generate_key }
    }
}

impl Driver for Jaeger {
    fn info(&self) -> KindInfo {
        KindInfo {
            allowances: kinds::allowances(),
            operator: Operator::Replaced {
                claim: Some((claim::LABEL, claim::CLAIMANT)),
            },
            upgrades: Some(upgrade::UPGRADES),
            ..KindInfo::new("jaeger", kinds::JAEGER, kinds::crds, kinds::permissions())
        }
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let spec = effective_spec(context.instance)?;
        check_strategy(&spec, context.record)?;
        let mut pins: Pins = context.record.state();
        pins.pin_jaeger_2(spec.runs_jaeger_2);

        let takeover = Takeover::begin(context, &mut pins, |pins| {
            Ok(Rendering::of(&Blueprint::new(context, &spec, pins, self.generate_key)?)?.stages)
        })?;

        let sidecars = Sidecars::find(context)?;
        let layout = Layout::wanted(&spec);
        let mut outgoing = layout.outgoing(context.record);
        let mut blueprint = Blueprint::new(context, &spec, &pins, self.generate_key)?;
        blueprint.hands_over = outgoing.is_some();
        let mut desired = follow(&blueprint, &sidecars, takeover)?;
        let is_settled = desired.is_settled();
        if blueprint.hands_over && is_settled {
            (outgoing, blueprint.hands_over) = (None, false);
            desired = follow(&blueprint, &sidecars, takeover)?;
        }
        pins.store(&mut desired.record);
        outgoing.unwrap_or(layout).store(&mut desired.record);
        takeover.store(&mut desired.record, is_settled);
        sidecars.amend(&blueprint, &mut desired)?;
        upgrade::conclude(&mut desired);
        Ok(desired)
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        sidecars::finalize(context)
    }

    fn observe(&self, kind: &GroupKind, child: &Value) -> (Health, Value) {
        let health = if [kinds::KAFKA.kind, kinds::KAFKA_USER.kind].contains(kind) {
            kafka::health(child)
        } else {
            Health::of(kind, child)
        };
        (health, Facts::extract(kind, child))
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

/// The instance's spec, with what its metadata adds to it.
pub(crate) fn effective_spec(instance: &Instance) -> Result<Spec, Invalid> {
    let mut spec = Spec::decode(instance.spec()?)?;
    spec.runs_jaeger_2 = version::is_jaeger_2(instance, &spec)?;
    kafka::connect(&mut spec, instance)?;
    Ok(spec)
}

/// A strategy that cannot be followed means all-in-one, but a slip must not cost an instance its
/// storage.
fn check_strategy(spec: &Spec, record: &Record) -> Result<(), Invalid> {
    let stores = [kinds::ELASTICSEARCH.kind, kinds::KAFKA.kind];
    let mut children = record.children.iter();
    let store = children.find(|child| stores.contains(&child.kind));
    match store.zip(spec.why_strategy_is_ignored()) {
        Some((store, cause)) => Err(Invalid::new(
            "spec.strategy",
            format!("{cause}, and running as allInOne would stop using {store}"),
        )),
        None => Ok(()),
    }
}

/// The children of `blueprint`.
fn follow(
    blueprint: &Blueprint<'_>,
    sidecars: &Sidecars<'_>,
    takeover: Takeover,
) -> Result<Desired, Halt> {
    let mut rendering = Rendering::of(blueprint)?;
    rendering.stages.push(sidecars.stage(blueprint)?);
    let mut desired =
        Desired::in_stages(blueprint.context, takeover.adopt_unowned(rendering.stages))?;
    desired.prune(blueprint.context, stores::prune);
    for warning in rendering.warnings {
        desired.readiness.warn(warning.reason, warning.message);
    }
    if let Some(time) = rendering.renew_at {
        desired.wake_at(time);
    }
    Ok(desired)
}
