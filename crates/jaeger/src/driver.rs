//! The [`Driver`] itself.

use fleetward_engine::{
    Allowances, Context, Decision, Driver, GroupKind, Halt, Health, Instance, Invalid, Record,
    Resource, State, Verdict, plan, steer::Unfinished,
};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use crate::{
    StringMap, claim,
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
    pub(crate) generate_key: fn() -> String,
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
    fn name(&self) -> &'static str {
        "jaeger"
    }

    fn resource(&self) -> Resource {
        kinds::JAEGER
    }

    fn crds(&self) -> Vec<Value> {
        vec![serde_saphyr::from_str(include_str!("../crd.yaml")).expect("the CRD is valid YAML")]
    }

    fn permissions(&self) -> Vec<PolicyRule> {
        kinds::permissions()
    }

    fn allowances(&self) -> Allowances {
        kinds::allowances()
    }

    fn decide(&self, context: &Context<'_>) -> Result<Decision, Halt> {
        let spec = effective_spec(context.instance)?;
        check_strategy(&spec, context.record)?;
        let Some(mut pins) = Pins::of(context.record) else {
            let why = "a later release pinned this instance's images: upgrade Fleetward";
            let verdict = Verdict::new(State::Failed, "Unsupported", why);
            return Ok(Decision::new(context.record.clone(), verdict));
        };
        pins.pin_jaeger_2(spec.runs_jaeger_2);

        let takeover = Takeover::begin(context, &mut pins, |pins| {
            Ok(Rendering::of(&Blueprint::new(context, &spec, pins, self)?)?.stages)
        })?;

        let sidecars = Sidecars::find(context)?;
        let layout = Layout::wanted(&spec);
        let mut outgoing = layout.outgoing(context.record);
        let mut blueprint = Blueprint::new(context, &spec, &pins, self)?;
        blueprint.hands_over = outgoing.is_some();
        let mut decision = follow(&blueprint, &sidecars, takeover)?;
        let is_settled = decision.actions.is_empty() && decision.verdict.state == State::Ready;
        if blueprint.hands_over && is_settled {
            (outgoing, blueprint.hands_over) = (None, false);
            decision = follow(&blueprint, &sidecars, takeover)?;
        }
        pins.store(&mut decision.record);
        outgoing.unwrap_or(layout).store(&mut decision.record);
        takeover.store(&mut decision.record, is_settled);
        decision.labels = claim::labels();
        sidecars.amend(&blueprint, &mut decision)?;
        upgrade::conclude(&mut decision);
        Ok(decision)
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Decision, Halt> {
        sidecars::finalize(context)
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

    fn leave_alone(&self, instance: &Instance) -> Option<String> {
        let (label, rival) = (claim::LABEL, claim::rival(instance)?);
        Some(format!("its label {label} names another operator, {rival}"))
    }

    fn claim(&self) -> StringMap {
        claim::labels()
    }

    fn upgrade(&self, record: &mut Record) -> Option<String> {
        upgrade::begin(record)
    }

    fn unfinished_upgrade(&self, record: &Record) -> Option<Unfinished> {
        upgrade::unfinished(record)
    }

    fn roll_back(&self, record: &mut Record, cause: &str) -> Option<String> {
        upgrade::roll_back(record, cause)
    }

    fn health(&self, kind: &GroupKind, child: &Value) -> Health {
        if [kinds::KAFKA.kind, kinds::KAFKA_USER.kind].contains(kind) {
            kafka::health(child)
        } else {
            Health::of(kind, child)
        }
    }

    fn facts(&self, kind: &GroupKind, child: &Value) -> Value {
        Facts::extract(kind, child)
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

/// The next step towards the children of `blueprint`.
fn follow(
    blueprint: &Blueprint<'_>,
    sidecars: &Sidecars<'_>,
    takeover: Takeover,
) -> Result<Decision, Halt> {
    let mut rendering = Rendering::of(blueprint)?;
    rendering.stages.push(sidecars.stage(blueprint)?);
    let mut decision = plan(blueprint.context, takeover.adopt_unowned(rendering.stages))?;
    stores::spare(&mut decision);
    for warning in rendering.warnings {
        decision.verdict.warn(warning.reason, warning.message);
    }
    if let Some(time) = rendering.renew_at {
        decision.wake_at(time);
    }
    Ok(decision)
}
