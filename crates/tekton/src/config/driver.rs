//! The [`Driver`] itself.

use fleetward_driver::{
    Completion, Context, Desired, Driver, GroupKind, Halt, Health, Instance, Invalid, KindInfo,
    ObjectRef, Readiness, Reason, Record, Stage,
};
use fleetward_manifests::inputs::Obstacle;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{components, lacking, memory::Memory, pruner};
use crate::{
    kinds::{Component, NAMESPACE, Parent},
    parent::{
        self, backup, namespace, removal,
        sets::{self, Existing},
        status,
    },
    spec::{Spec, Versions, crd, is_dns_label},
};

const PREPARATION: &str = "PreInstall";
const COMPONENTS: &str = "ComponentsReady";
const PRUNER: &str = "PostInstall";
/// The operator's conditions, after which the stages are named. Those for upgrades are of its own
/// migrations, and hold as soon as their neighbours do.
const STEPS: [&str; 5] = [PREPARATION, "PreUpgrade", COMPONENTS, PRUNER, "PostUpgrade"];

/// The driver for `tektonconfigs.operator.tekton.dev`.
pub struct ConfigDriver;

impl Driver for ConfigDriver {
    fn info(&self) -> KindInfo {
        parent::info(Parent::Config, || vec![crd(Parent::Config)])
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let memory = backup::recall(context);
        install(context, &memory).or_else(|obstacle| {
            parent::held_up(context, obstacle, |it| protect(context, &memory, it))
        })
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        removal::finalize(context, None, Vec::from_iter(target(context)?))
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
        let mut status = status::after(instance, &STEPS, readiness, now);
        status["profile"] = components::profile(&instance.spec().unwrap_or_default()).into();
        if let Some(version) = record.state::<Memory>().version {
            status["version"] = version.into();
        }
        if !record.state.is_null() {
            backup::write(&mut status, record);
        }
        status
    }
}

/// The namespace in the spec, however wrong the rest is.
fn target(context: &Context<'_>) -> Result<Option<ObjectRef>, Invalid> {
    let spec = context.instance.spec::<Value>()?;
    let name = spec["targetNamespace"]
        .as_str()
        .filter(|it| is_dns_label(it));
    Ok(name.map(|it| NAMESPACE.object(None, it)))
}

/// The pruner follows the namespaces' annotations, and the operator's namespace loses its owner.
fn protect(context: &Context<'_>, memory: &Memory, desired: &mut Desired) -> Result<(), Halt> {
    removal::let_go(context, None, Vec::from_iter(target(context)?), desired)?;
    let Some(namespace) = &memory.namespace else {
        return Ok(());
    };
    let pruner = pruner::plan(context, namespace, &memory.pruning)?;
    for cron_job in &pruner.cron_jobs {
        desired.want(context, cron_job)?;
        desired.record.children.insert(cron_job.reference().clone());
    }
    pruner.delete_outdated(context, desired)
}

fn install(context: &Context<'_>, before: &Memory) -> Result<Desired, Obstacle> {
    let spec = Spec::of(Parent::Config, context.instance)?;
    let versions = Versions::of(context.instance)?;
    if let Some(earlier) = before
        .namespace
        .as_ref()
        .filter(|it| **it != spec.namespace)
    {
        let problem = format!(
            "must stay {earlier}; to move Tekton, delete the TektonConfig and create it again"
        );
        return Err(Invalid::new("spec.targetNamespace", problem).into());
    }
    parent::check_platform(context)?;
    let sets = Existing::find(context, &[pruner::SET_TYPE])?;
    let pruning = json!({ "pruner": spec.fields["pruner"], "config": spec.fields["config"] });
    let pruner = pruner::plan(context, &spec.namespace, &pruning)?;
    let reports = components::reports(context)?;
    let mut states = before.components.clone();
    states.extend(
        reports
            .iter()
            .filter_map(|(it, report)| Some((*it, report.state.clone()?))),
    );
    let handed_on = |it| {
        states
            .get(&it)
            .filter(|_| reports.get(&it).is_none_or(|it| it.state.is_none()))
    };

    let metadata = &spec.fields["targetNamespaceMetadata"];
    let namespace = namespace::want(context, &spec.namespace, metadata)?;
    let rights = (pruner.rights.clone()).map(|it| sets.child(context, it, &spec.namespace, false));
    let awaited = rights
        .as_ref()
        .map(|it| sets::awaiting_rollout(context, it.reference()));
    let stages = vec![
        Stage::new(PREPARATION, namespace.children),
        Stage {
            completion: Completion::AppliedInOrder,
            ..Stage::new(PREPARATION, Vec::from_iter(rights))
        },
        // A CronJob that is refused must not hold up Tekton.
        Stage {
            completion: Completion::BestEffort(Reason::NotPruned),
            ..Stage::new(PREPARATION, pruner.cron_jobs.clone())
        },
        Stage::new(
            COMPONENTS,
            components::children(&spec.fields, &versions, handed_on),
        ),
        Stage::new(PRUNER, Vec::new()).awaiting(awaited.transpose()?.flatten()),
    ];

    let mut desired = Desired::in_stages(context, stages)?;
    removal::prune(context, &mut desired);
    pruner.delete_outdated(context, &mut desired)?;
    if let Some(amendment) = namespace.amendment {
        desired.want_amended(amendment);
    }
    let passed_on = reports.iter().filter_map(|(it, report)| {
        Some(format!("{}: {}", it.instance(), report.warning.as_ref()?))
    });
    for warning in lacking::asked_for(&spec.fields)
        .into_iter()
        .chain(passed_on)
    {
        desired.readiness.warn(Reason::NotSupported, warning);
    }
    for warning in pruner.warnings {
        desired.readiness.warn(Reason::NotPruned, warning);
    }
    parent::warn_of_unknown(&mut desired.readiness, &spec);

    let version = reports
        .get(&Component::Pipeline)
        .and_then(|it| it.version.clone());
    desired.version = version.as_ref().map(|it| it.trim_start_matches('v').into());
    desired.record.state = json!(Memory {
        namespace: Some(spec.namespace),
        version,
        pruning,
        components: states,
    });
    desired.finalizer = Some(true);
    Ok(desired)
}
