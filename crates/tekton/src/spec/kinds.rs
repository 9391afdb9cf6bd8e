//! Which fields each kind has, and the rules that span several.

use fleetward_driver::{Instance, Invalid};
use serde_json::Value;

use super::{
    chain,
    common::{DISABLED, NETWORK_POLICY, OPTIONS, PARAMS, PERFORMANCE, PLACEMENT, is_dns_label},
    config, dashboard,
    field::{
        Field,
        Type::{self, Group},
        field,
    },
    pipeline, result, trigger,
};
use crate::kinds::{Component, Parent};

/// Defines a component's section of a `TektonConfig`, and the spec of its own kind, which has more.
macro_rules! component {
    ($section:ident, $spec:ident: $($fields:expr),+; $($more:expr),+) => {
        const $section: Type = Group(&[$($fields),+]);
        const $spec: Type = Group(&[$($fields),+, $($more),+]);
    };
}

component!(PIPELINE_SECTION, PIPELINE:
    pipeline::FEATURE_FLAGS, pipeline::DEFAULTS, pipeline::METRICS, pipeline::TRACING,
    pipeline::RESOLVERS, pipeline::OTHERS, PARAMS, PERFORMANCE, OPTIONS; PLACEMENT, NETWORK_POLICY);
component!(TRIGGER_SECTION, TRIGGER:
    trigger::FEATURE_FLAGS, trigger::DEFAULTS, DISABLED, OPTIONS; PLACEMENT, NETWORK_POLICY);
component!(DASHBOARD_SECTION, DASHBOARD: dashboard::FLAGS, dashboard::OTHERS, OPTIONS; PLACEMENT);
component!(CHAIN_SECTION, CHAIN:
    chain::CONFIG, chain::OTHERS, DISABLED, PERFORMANCE, OPTIONS; PLACEMENT, NETWORK_POLICY);
component!(RESULT_SECTION, RESULT:
    result::API, result::OTHERS, DISABLED, PERFORMANCE, OPTIONS; PLACEMENT, NETWORK_POLICY);

const SECTIONS: &[Field] = &[
    field(
        "pipeline",
        PIPELINE_SECTION,
        "The spec of the TektonPipeline.",
    ),
    field("trigger", TRIGGER_SECTION, "The spec of the TektonTrigger."),
    field(
        "dashboard",
        DASHBOARD_SECTION,
        "The spec of the TektonDashboard.",
    ),
    field("chain", CHAIN_SECTION, "The spec of the TektonChain."),
    field("result", RESULT_SECTION, "The spec of the TektonResult."),
];
const CONFIG: Type = Group(&[config::OWN, SECTIONS, PARAMS, PLACEMENT, NETWORK_POLICY]);

pub fn fields_of(parent: Parent) -> &'static Type {
    match parent {
        Parent::Config => &CONFIG,
        Parent::Component(Component::Pipeline) => &PIPELINE,
        Parent::Component(Component::Trigger) => &TRIGGER,
        Parent::Component(Component::Dashboard) => &DASHBOARD,
        Parent::Component(Component::Chain) => &CHAIN,
        Parent::Component(Component::Result) => &RESULT,
    }
}

/// A spec that has passed every check.
pub struct Spec {
    pub fields: Value,
    pub namespace: String,
    /// The paths of the fields that its kind lacks here, as a later operator's CRD may have.
    pub unknown: Vec<String>,
}

impl Spec {
    pub fn of(parent: Parent, instance: &Instance) -> Result<Self, Invalid> {
        if instance.name() != parent.name() {
            let problem = format!("must be {}, since a cluster has only one", parent.name());
            return Err(Invalid::new("metadata.name", problem));
        }
        let (fields, mut unknown) = (instance.spec::<Value>()?, Vec::new());
        fields_of(parent).check(&fields, "spec", &mut unknown)?;
        check_together(parent, &fields).map_err(|it| it.within("spec"))?;
        let namespace = fields["targetNamespace"]
            .as_str()
            .filter(|it| !it.is_empty());
        Ok(Self {
            namespace: (namespace.map(Into::into))
                .ok_or_else(|| Invalid::new("spec.targetNamespace", "is required"))?,
            fields,
            unknown,
        })
    }
}

fn check_together(parent: Parent, spec: &Value) -> Result<(), Invalid> {
    let mut policies = spec["networkPolicy"]["policies"]
        .as_object()
        .into_iter()
        .flatten();
    if let Some((name, _)) = policies.find(|(name, _)| !name.split('.').all(is_dns_label)) {
        let problem = "must be named like a NetworkPolicy, in small letters, digits and dashes";
        return Err(Invalid::new(
            format!("networkPolicy.policies.{name}"),
            problem,
        ));
    }
    match parent {
        Parent::Component(Component::Result) => check_loki(spec),
        Parent::Component(_) => Ok(()),
        Parent::Config => {
            let pruner = &spec["pruner"];
            if pruner["disabled"] != true
                && !pruner["keep"].is_null()
                && !pruner["keep-since"].is_null()
            {
                return Err(Invalid::new(
                    "pruner.keep-since",
                    "cannot be given with keep",
                ));
            }
            check_loki(&spec["result"]).map_err(|it| it.within("result"))
        }
    }
}

fn check_loki(spec: &Value) -> Result<(), Invalid> {
    let text = |name| spec[name].as_str().unwrap_or_default().to_lowercase();
    if text("loki_stack_name").is_empty() {
        Ok(())
    } else if text("loki_stack_namespace").is_empty() {
        Err(Invalid::new(
            "loki_stack_namespace",
            "is required with loki_stack_name",
        ))
    } else if !["", "loki"].contains(&&*text("logs_type")) {
        Err(Invalid::new(
            "logs_type",
            "must be Loki with loki_stack_name",
        ))
    } else {
        Ok(())
    }
}
