//! The Jobs that prepare storage before any workload uses it.

use fleetward_driver::{Child, Halt, Health, Invalid, Policy, Reason, Removal, Update, Warning};
use serde_json::json;

use super::{
    Blueprint, Env,
    batch::{DEFAULT_KEYSPACE, ROLLOVER_FIELD, Task},
    digests,
    storage_settings::StorageSettings,
};
use crate::{
    StringMap,
    facts::Facts,
    kinds,
    names::{
        MAX_LABEL, {self},
    },
    spec::{Common, GoDuration, Role, StorageType, Text},
};

const HOUR: u64 = 3600;
/// How long one attempt may take. The Job makes more of them until its own deadline.
const SCHEMA_POD_DEADLINE_SECONDS: u64 = 320;

/// The Job, if storage needs one.
pub fn render(
    blueprint: &Blueprint<'_>,
    settings: &StorageSettings<'_>,
) -> Result<Option<Child>, Invalid> {
    let storage = &blueprint.spec.storage;
    let job = if storage.kind == StorageType::Cassandra
        && storage.cassandra_create_schema.enabled != Some(false)
    {
        cassandra_schema(blueprint, settings)?
    } else if storage.uses_aliases() {
        rollover_init(blueprint, settings)?
    } else {
        return Ok(None);
    };
    Ok(Some(job.with_policy(Policy {
        update: Update::Never,
        removal: Removal::Release,
        ..Policy::default()
    })))
}

/// Says so if the live `job` has other settings than the spec has now: a Job cannot be changed.
pub fn outdated(blueprint: &Blueprint<'_>, job: &Child) -> Result<Option<Warning>, Halt> {
    let (context, reference) = (blueprint.context, job.reference());
    let Some(live) = context.child(reference)? else {
        return Ok(None);
    };
    if Facts::of(context, reference)?.task_digest == Some(digests::of_task(job.manifest())) {
        return Ok(None);
    }
    let advice = if live.health == Health::Healthy {
        "it does not run again, so prepare storage for the new ones yourself, then delete it"
    } else {
        "delete it to run it with the new ones"
    };
    Ok(Some(Warning {
        reason: Reason::JobOutdated,
        message: format!("{reference} was made with earlier settings: {advice}"),
    }))
}

fn cassandra_schema(
    blueprint: &Blueprint<'_>,
    settings: &StorageSettings<'_>,
) -> Result<Child, Invalid> {
    let storage = &blueprint.spec.storage;
    let block = &storage.cassandra_create_schema;
    let seconds = |text: &Text, default| {
        GoDuration::lenient(text.or(""))
            .seconds()
            .unwrap_or(default)
    };

    let host = settings.server("cassandra.servers");
    let mut env = Env::default()
        .set("MODE", block.mode.or("prod"))
        .set("DATACENTER", block.datacenter.or("test"))
        .set("CQLSH_HOST", host.as_deref().unwrap_or("cassandra"))
        .then(&settings.env_or("CQLSH_PORT", "cassandra.port", "9042"))
        .then(&settings.env_or("KEYSPACE", "cassandra.keyspace", DEFAULT_KEYSPACE));
    for (variable, option) in [
        ("CASSANDRA_USERNAME", "cassandra.username"),
        ("CASSANDRA_PASSWORD", "cassandra.password"),
    ] {
        // Even empty, these would hide the Secret's variables of the same names.
        if storage.secret_name.get().is_none() {
            env = env.then(&settings.env_or(variable, option, ""));
        } else if settings.secrets_lack(variable) {
            env = env.then(&settings.env(&[(variable, option)]));
        }
    }
    let task = Task {
        name: names::shorten(blueprint.name, "cassandra-schema-job", MAX_LABEL),
        common: Common {
            affinity: block.affinity.clone(),
            service_account: Text::default(),
            ..blueprint.merged(&blueprint.spec.server(Role::Collector).common)
        },
        image: blueprint.image(&block.image, "jaeger-cassandra-schema"),
        args: Vec::new(),
        env: env.set(
            "TRACE_TTL",
            seconds(&block.trace_ttl, 48 * HOUR).to_string(),
        ),
        restart_policy: "OnFailure",
    };

    let head = task.head(blueprint, kinds::JOB, "cronjob-cassandra-schema");
    let mut template = task.template(blueprint, &StringMap::new());
    template["spec"]["activeDeadlineSeconds"] = SCHEMA_POD_DEADLINE_SECONDS.into();
    head.child(json!({ "spec": { "activeDeadlineSeconds": seconds(&block.timeout, 24 * HOUR), "template": template } }))
}

fn rollover_init(
    blueprint: &Blueprint<'_>,
    settings: &StorageSettings<'_>,
) -> Result<Child, Invalid> {
    let name = names::shorten(blueprint.name, "es-rollover-create-mapping", MAX_LABEL);
    let layout = [("SHARDS", "es.num-shards"), ("REPLICAS", "es.num-replicas")];
    let env = settings.env(&layout);
    let task = Task::rollover(blueprint, settings, name, "init", &env)
        .certified(blueprint, ROLLOVER_FIELD)?;
    let head = task.head(blueprint, kinds::JOB, "job-es-rollover-create-mapping");
    let template = task.template(blueprint, &head.labels);
    head.child(json!({ "spec": { "template": template } }))
}
