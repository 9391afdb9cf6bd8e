//! The [`Driver`] itself.

use fleetward_driver::{
    Condition, Context, Desired, Driver, GroupKind, Halt, Health, Instance, Invalid, KindInfo,
    Operator, Readiness, Record, State,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    facts::Facts,
    images::Pins,
    json::set_or_remove,
    kinds, pki,
    render::{Blueprint, Rendering, kafka, stores},
    sidecars::{self, Sidecars},
    spec::{Spec, Strategy},
    takeover::{OPERATED_BY, Takeover},
    upgrade, version,
};

/// In the driver's state: the [`layout`] in which the collector and the query service last ran.
const LAYOUT: &str = "layout";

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
                claim: Some((OPERATED_BY, "fleetward-system.fleetward")),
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
        let layout = layout(&spec);
        let stored = context.record.state[LAYOUT].as_str();
        let mut outgoing = stored.filter(|_| stored != layout.as_deref());
        let mut blueprint = Blueprint::new(context, &spec, &pins, self.generate_key)?;
        blueprint.hands_over = outgoing.is_some();
        let mut desired = follow(&blueprint, &sidecars, takeover)?;
        let is_settled = desired.is_settled();
        if blueprint.hands_over && is_settled {
            (outgoing, blueprint.hands_over) = (None, false);
            desired = follow(&blueprint, &sidecars, takeover)?;
        }
        pins.store(&mut desired.record);
        let layout = outgoing.or(layout.as_deref());
        set_or_remove(&mut desired.record.state, LAYOUT, layout);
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

    /// The operator's two fields, and a `Ready` condition that says why. It never reads the spec,
    /// which may be what is wrong.
    fn status(
        &self,
        instance: &Instance,
        record: &Record,
        readiness: &Readiness,
        now: Timestamp,
    ) -> Value {
        let mut status = instance.status();
        Condition::ready(readiness, instance.generation()).set(&mut status, now);
        status["phase"] = match readiness.state {
            State::Ready => "Running".into(),
            State::Failed => "Failed".into(),
            _ => "".into(),
        };
        status["version"] = record.state::<Pins>().version().into();
        status["observedGeneration"] = instance.generation().into();
        // The stage that holds the instance up, and since when it has.
        if readiness
            .stage
            .is_none_or(|stage| status["waiting"]["stage"] != stage)
        {
            let since = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
            let waiting = |stage| json!({ "stage": stage, "since": since });
            set_or_remove(&mut status, "waiting", readiness.stage.map(waiting));
        }
        status
    }
}

/// The instance's spec, with what its metadata adds to it.
fn effective_spec(instance: &Instance) -> Result<Spec, Invalid> {
    let mut spec = Spec::decode(instance.spec()?)?;
    spec.runs_jaeger_2 = version::is_jaeger_2(instance, &spec)?;
    kafka::connect(&mut spec, instance)?;
    Ok(spec)
}

/// The strategy and Jaeger's major version. `production` and `streaming` use the same Deployments,
/// and so do Jaeger 1 and 2, so a move between them can only be told from any other edit by what
/// came before. All-in-one shares its Deployment with no other strategy, and has no layout.
fn layout(spec: &Spec) -> Option<String> {
    let (strategy, version) = (spec.strategy(), if spec.runs_jaeger_2 { 2 } else { 1 });
    (strategy != Strategy::AllInOne).then(|| format!("{strategy}/{version}"))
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
