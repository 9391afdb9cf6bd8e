//! The Jobs that prepare storage before any workload uses it.

use fleetward_driver::{Child, Halt, Health, Invalid, Reason, Warning};
use serde_json::json;

use super::{
    Blueprint, Env,
    batch::{DEFAULT_KEYSPACE, ROLLOVER_FIELD, Task},
    digests, stores,
};
use crate::{
    StringMap,
    facts::Facts,
    kinds,
    names::{self, MAX_LABEL},
    spec::{Common, GoDuration, Role, StorageType, Text},
};

const HOUR: u64 = 3600;
/// How long one attempt may take. The Job makes more of them until its own deadline.
const SCHEMA_POD_DEADLINE_SECONDS: u64 = 320;

/// The Job, if storage needs one.
pub fn render(blueprint: &Blueprint<'_>) -> Result<Option<Child>, Invalid> {
    let storage = &blueprint.spec.storage;
    let job = if storage.kind == StorageType::Cassandra
        && storage.cassandra_create_schema.enabled != Some(false)
    {
        cassandra_schema(blueprint)?
    } else if storage.uses_aliases() {
        rollover_init(blueprint)?
    } else {
        return Ok(None);
    };
    Ok(Some(stores::frozen(job)))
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

fn cassandra_schema(blueprint: &Blueprint<'_>) -> Result<Child, Invalid> {
    let (storage, settings) = (&blueprint.spec.storage, &blueprint.storage_settings);
    let block = &storage.cassandra_create_schema;
    let seconds = |text: &Text| GoDuration::lenient(text.or("")).seconds();
    let trace_ttl = seconds(&block.trace_ttl).unwrap_or(48 * HOUR);
    let deadline = seconds(&block.timeout).unwrap_or(24 * HOUR);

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
        env: env.set("TRACE_TTL", trace_ttl.to_string()),
        restart_policy: "OnFailure",
    };

    let head = task.head(blueprint, kinds::JOB, "cronjob-cassandra-schema");
    let mut template = task.template(blueprint, &StringMap::new());
    template["spec"]["activeDeadlineSeconds"] = SCHEMA_POD_DEADLINE_SECONDS.into();
    head.child(json!({ "spec": { "activeDeadlineSeconds": deadline, "template": template } }))
}

fn rollover_init(blueprint: &Blueprint<'_>) -> Result<Child, Invalid> {
    let name = names::shorten(blueprint.name, "es-rollover-create-mapping", MAX_LABEL);
    let layout = [("SHARDS", "es.num-shards"), ("REPLICAS", "es.num-replicas")];
    let env = blueprint.storage_settings.env(&layout);
    let task =
        Task::rollover(blueprint, name, "init", &env).certified(blueprint, ROLLOVER_FIELD)?;
    let head = task.head(blueprint, kinds::JOB, "job-es-rollover-create-mapping");
    let template = task.template(blueprint, &head.labels);
    head.child(json!({ "spec": { "template": template } }))
}
