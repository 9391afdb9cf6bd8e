//! The CronJobs that delete old runs: one for each schedule, over the namespaces that have it.

use std::collections::{BTreeMap, BTreeSet};

use fleetward_driver::{
    Child, Context, Desired, Halt, MetadataMatch, MetadataQuery, Propagation, digest,
};
use serde_json::{Value, json};

use crate::{
    component::REGISTRY,
    kinds::{CRON_JOB, NAMESPACE, OPERAND},
    parent::sets::Wanted,
    render::{from_registry, place},
    spec::{config::run_kind, is_schedule},
};

/// The label `type` of the set with its rights.
pub const SET_TYPE: &str = "tektoncd-pruner";
const NAME: &str = "tekton-resource-pruner";
const IS_PRUNER: &str = "tektonconfig.operator.tekton.dev/pruner";
const IMAGE: &str = "ghcr.io/tektoncd/plumbing/tkn@sha256:233de6c8b8583a34c2379fa98d42dba739146c9336e8d41b66030484357481ed";
/// Any namespace can ask for one of its own.
const MAX_SCHEDULES: usize = 100;
const DEFAULT_KEEP: u64 = 100;

const SKIP: &str = "operator.tekton.dev/prune.skip";
const SCHEDULE: &str = "operator.tekton.dev/prune.schedule";
const KEEP: &str = "operator.tekton.dev/prune.keep";
const KEEP_SINCE: &str = "operator.tekton.dev/prune.keep-since";
const PER_RESOURCE: &str = "operator.tekton.dev/prune.prune-per-resource";
const RESOURCES: &str = "operator.tekton.dev/prune.resources";
const STRATEGY: &str = "operator.tekton.dev/prune.strategy";

#[derive(Default)]
pub struct Pruner {
    pub rights: Option<Wanted>,
    pub cron_jobs: Vec<Child>,
    /// Why namespaces are left out.
    pub warnings: Vec<String>,
}

impl Pruner {
    /// The others would go on deleting runs, so they wait for nothing.
    pub fn delete_outdated(
        &self,
        context: &Context<'_>,
        desired: &mut Desired,
    ) -> Result<(), Halt> {
        let existing =
            context.metadata_query(MetadataQuery::of(CRON_JOB).labelled(IS_PRUNER, "true"))?;
        // The operator's have no label of ours.
        context.locate(existing.keys())?;
        for name in existing.keys() {
            if self.cron_jobs.iter().all(|it| it.reference() != name)
                && context
                    .existing(name)?
                    .is_some_and(|it| it.belongs_to(context.instance))
            {
                desired.want_gone(context, name, Propagation::Background)?;
            }
        }
        Ok(())
    }
}

/// For a `TektonConfig` in `target`, from the fields `pruner` and `config` of its `spec`.
pub fn plan(context: &Context<'_>, target: &str, spec: &Value) -> Result<Pruner, Halt> {
    let (settings, mut pruner) = (&spec["pruner"], Pruner::default());
    if settings["disabled"] == true {
        return Ok(pruner);
    }
    let query = MetadataQuery::of(NAMESPACE).keeping(&[
        SKIP,
        SCHEDULE,
        KEEP,
        KEEP_SINCE,
        PER_RESOURCE,
        RESOURCES,
        STRATEGY,
    ]);
    let default = settings["schedule"].as_str().unwrap_or_default();
    let mut schedules = BTreeMap::<_, Vec<_>>::new();
    // The target may have yet to be made.
    let mut namespaces = BTreeMap::from([(target, None)]);
    let found = context.metadata_query(query)?.iter();
    namespaces.extend(found.map(|(it, metadata)| (&*it.name, Some(metadata))));
    for (name, namespace) in namespaces {
        let schedule = annotation(namespace, SCHEDULE).unwrap_or_else(|| default.into());
        if is_systems(name)
            || schedule.is_empty()
            || annotation(namespace, SKIP).is_some_and(|it| it == "true")
        {
            continue;
        }
        let is_full = schedules.len() >= MAX_SCHEDULES
            && schedule != default
            && !schedules.contains_key(&schedule);
        match argument(name, namespace, settings) {
            Ok(_) if !is_schedule(&schedule) => pruner.warnings.push(format!(
                "the namespace {name} is not pruned: {SCHEDULE} must be a schedule such as 0 3 * * *"
            )),
            Ok(_) if is_full => pruner.warnings.push(format!(
                "the namespace {name} is not pruned: there are {MAX_SCHEDULES} schedules already"
            )),
            Ok(argument) => schedules.entry(schedule).or_default().push(argument),
            Err(why) => pruner
                .warnings
                .push(format!("the namespace {name} is not pruned: {why}")),
        }
    }
    let image = context
        .setting(REGISTRY)
        .map_or_else(|| IMAGE.into(), |it| from_registry(IMAGE, it));
    for (schedule, arguments) in schedules {
        pruner.cron_jobs.push(Child::new(cron_job(
            target, spec, &image, &schedule, arguments,
        ))?);
    }
    pruner.rights = Some(Wanted::new(
        SET_TYPE,
        &format!("{SET_TYPE}-"),
        rights(target),
    ));
    Ok(pruner)
}

fn is_systems(namespace: &str) -> bool {
    let others = [
        "dedicated-admin",
        "open-cluster-management-agent",
        "open-cluster-management-agent-addon",
    ];
    namespace.starts_with("kube-")
        || namespace.starts_with("openshift-")
        || others.contains(&namespace)
}

fn annotation(namespace: Option<&MetadataMatch>, key: &str) -> Option<String> {
    namespace?
        .annotation(key)
        .map(|it| it.trim().to_lowercase())
}

/// The script's argument for one namespace. Only numbers and known words of its annotations reach it.
fn argument(
    name: &str,
    namespace: Option<&MetadataMatch>,
    settings: &Value,
) -> Result<String, String> {
    let strategy = annotation(namespace, STRATEGY).unwrap_or_default();
    let keep_since = settings["keep-since"].as_u64();
    let keep = settings["keep"]
        .as_u64()
        .or(keep_since.is_none().then_some(DEFAULT_KEEP));
    let mut flags = Vec::new();
    for (flag, key, default) in [("keep", KEEP, keep), ("keep-since", KEEP_SINCE, keep_since)] {
        if strategy.is_empty() || strategy == flag {
            let own = annotation(namespace, key).map(|it| {
                it.parse::<u32>()
                    .ok()
                    .filter(|it| *it > 0)
                    .ok_or_else(|| format!("{key} must be a number above 0"))
            });
            let count = own.transpose()?.map(u64::from).or(default);
            flags.extend(count.map(|it| format!("--{flag}={it}")));
        }
    }
    // With no flag, every run would go.
    if flags.is_empty() {
        return Err(format!(
            "{STRATEGY} must be keep or keep-since, and the namespace or spec.pruner must give that number"
        ));
    }
    let kinds: Option<BTreeSet<_>> = match (
        annotation(namespace, RESOURCES).filter(|it| !it.is_empty()),
        settings["resources"].as_array(),
    ) {
        (Some(own), _) => own
            .split(',')
            .filter(|it| !it.trim().is_empty())
            .map(run_kind)
            .collect(),
        (None, Some(listed)) if !listed.is_empty() => {
            listed.iter().map(|it| run_kind(it.as_str()?)).collect()
        }
        (None, _) => Some(["pipelinerun"].into()),
    };
    let kinds = Vec::from_iter(
        kinds.ok_or_else(|| format!("{RESOURCES} may list pipelinerun and taskrun"))?,
    );
    let own = annotation(namespace, PER_RESOURCE).filter(|it| !it.is_empty());
    let is_per_resource = own.map_or(settings["prune-per-resource"] == true, |it| it == "true");
    Ok(format!(
        "{name};{};{};{is_per_resource}",
        flags.join(","),
        kinds.join(",")
    ))
}

fn cron_job(
    target: &str,
    spec: &Value,
    image: &str,
    schedule: &str,
    arguments: Vec<String>,
) -> Value {
    let mut pod = json!({
        "serviceAccountName": NAME,
        "restartPolicy": "Never",
        "securityContext": { "runAsNonRoot": true, "runAsUser": 65532, "fsGroup": 65532, "seccompProfile": { "type": "RuntimeDefault" } },
        "containers": [{
            "name": "tkn-pruner",
            "image": image,
            "command": ["/bin/sh", "-c", include_str!("prune.sh"), "prune"],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
        }],
    });
    pod["containers"][0]["args"] = arguments.into();
    place(&mut pod, &spec["config"]);
    let labels = json!({ "operator.tekton.dev/created-by": SET_TYPE, IS_PRUNER: "true" });
    let mut cron_job = json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": { "namespace": target, "name": format!("{NAME}-{}", &digest(schedule)[..10]), "labels": labels },
        "spec": {
            "schedule": schedule,
            "concurrencyPolicy": "Forbid",
            "failedJobsHistoryLimit": 2,
            "successfulJobsHistoryLimit": 2,
            "jobTemplate": { "spec": { "backoffLimit": 1, "ttlSecondsAfterFinished": 3600, "template": { "spec": pod } } },
        },
    });
    if let Some(seconds) = spec["pruner"]["startingDeadlineSeconds"].as_u64() {
        cron_job["spec"]["startingDeadlineSeconds"] = seconds.into();
    }
    cron_job
}

fn rights(namespace: &str) -> Vec<Value> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let metadata = json!({ "name": NAME, "labels": { "app.kubernetes.io/part-of": "tekton-config", OPERAND: SET_TYPE } });
    let mut account = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata });
    account["metadata"]["namespace"] = namespace.into();
    let rules = json!([
        { "apiGroups": ["tekton.dev"], "resources": ["taskruns", "pipelineruns"], "verbs": ["list", "get", "delete", "deletecollection"] },
        { "apiGroups": ["tekton.dev"], "resources": ["tasks", "pipelines"], "verbs": ["list"] },
    ]);
    let role = json!({ "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": metadata, "rules": rules });
    let binding = json!({
        "apiVersion": role["apiVersion"],
        "kind": "ClusterRoleBinding",
        "metadata": metadata,
        "roleRef": { "apiGroup": RBAC, "kind": "ClusterRole", "name": NAME },
        "subjects": [{ "kind": "ServiceAccount", "namespace": namespace, "name": NAME }],
    });
    vec![account, role, binding]
}
