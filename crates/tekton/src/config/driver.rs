//! The [`Driver`] itself.

use fleetward_driver::{
    Child, Completion, Context, Desired, Driver, GroupKind, Halt, Health, Instance, Invalid,
    KindInfo, Observed, Propagation, Readiness, Reason, Record, Stage,
};
use fleetward_manifests::inputs::Obstacle;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::{components, lacking, pruner};
use crate::{
    kinds::{Component, NAMESPACE, Parent},
    parent::{
        self, namespace, removal,
        sets::{self, Existing},
        status,
    },
    spec::{Spec, Versions, crd},
};

const PREPARATION: &str = "PreInstall";
const COMPONENTS: &str = "ComponentsReady";
const PRUNER: &str = "PostInstall";
/// The operator's conditions, after which the stages are named. Those for upgrades are of its own
/// migrations, and hold as soon as their neighbours do.
const STEPS: [&str; 5] = [PREPARATION, "PreUpgrade", COMPONENTS, PRUNER, "PostUpgrade"];

/// The driver for `tektonconfigs.operator.tekton.dev`.
pub struct ConfigDriver;

/// The driver's state in the record.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    namespace: Option<String>,
    /// What the `TektonPipeline` reports.
    version: Option<String>,
}

impl Driver for ConfigDriver {
    fn info(&self) -> KindInfo {
        parent::info(Parent::Config, || vec![crd(Parent::Config)])
    }

    fn reconcile(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        match install(context) {
            Ok(desired) => Ok(desired),
            Err(Obstacle::Held(why)) => Ok(Desired::unchanged(context, why)),
            Err(Obstacle::Halt(halt)) => Err(halt),
        }
    }

    fn finalize(&self, context: &Context<'_>) -> Result<Desired, Halt> {
        let spec = context.instance.spec::<Value>()?;
        let namespace = spec["targetNamespace"]
            .as_str()
            .filter(|it| !it.is_empty())
            .map(|it| NAMESPACE.object(None, it));
        removal::finalize(context, None, Vec::from_iter(namespace))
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
        status
    }
}

fn install(context: &Context<'_>) -> Result<Desired, Obstacle> {
    let (spec, versions) = (
        Spec::of(Parent::Config, context.instance)?,
        Versions::of(context.instance)?,
    );
    if let Some(earlier) = context
        .record
        .state::<Memory>()
        .namespace
        .filter(|it| *it != spec.namespace)
    {
        let problem = format!(
            "must stay {earlier}; to move Tekton, delete the TektonConfig and create it again"
        );
        return Err(Invalid::new("spec.targetNamespace", problem).into());
    }
    parent::check_platform(context)?;
    let sets = Existing::find(context, &[pruner::SET_TYPE])?;
    let mut cron_jobs = pruner::existing(context)?;
    // The operator's have no label of ours, and are to go if they are not wanted.
    let components: Vec<_> = Component::iter().map(Component::instance).collect();
    context.locate(components.iter().chain(&cron_jobs))?;

    let namespace = namespace::want(
        context,
        &spec.namespace,
        &spec.fields["targetNamespaceMetadata"],
    )?;
    let pruner = pruner::plan(context, &spec)?;
    let rights = pruner
        .rights
        .map(|it| sets.child(context, it, &spec.namespace, false));
    let awaited = rights
        .as_ref()
        .map(|it| sets::awaiting_rollout(context, it.reference()));
    cron_jobs.retain(|name| {
        pruner
            .cron_jobs
            .iter()
            .map(Child::reference)
            .all(|it| it != name)
    });
    let stages = vec![
        Stage::new(PREPARATION, namespace.children),
        Stage {
            completion: Completion::AppliedInOrder,
            ..Stage::new(PREPARATION, Vec::from_iter(rights))
        },
        // One namespace's bad schedule must not hold up Tekton.
        Stage {
            completion: Completion::BestEffort(Reason::NotPruned),
            ..Stage::new(PREPARATION, pruner.cron_jobs)
        },
        Stage::new(COMPONENTS, components::children(&spec.fields, &versions)),
        Stage::new(PRUNER, Vec::new()).awaiting(awaited.transpose()?.flatten()),
    ];

    let mut desired = Desired::in_stages(context, stages)?;
    removal::prune(context, &mut desired);
    // These would go on deleting runs, so they do not wait for the components.
    for cron_job in &cron_jobs {
        if context
            .existing(cron_job)?
            .is_some_and(|it| it.belongs_to(context.instance))
        {
            desired.want_gone(context, cron_job, Propagation::Background)?;
        }
    }
    namespace
        .amendment
        .into_iter()
        .for_each(|it| desired.want_amended(it));
    for (reason, warnings) in [
        (Reason::NotSupported, lacking::asked_for(&spec.fields)),
        (Reason::NotPruned, pruner.warnings),
    ] {
        warnings
            .into_iter()
            .for_each(|it| desired.readiness.warn(reason, it));
    }
    parent::warn_of_unknown(&mut desired.readiness, &spec);

    let version: Option<String> = context
        .existing(&Component::Pipeline.instance())?
        .and_then(Observed::facts);
    desired.version = version.as_ref().map(|it| it.trim_start_matches('v').into());
    desired.record.state = json!(Memory {
        namespace: Some(spec.namespace),
        version
    });
    desired.finalizer = Some(true);
    Ok(desired)
}
