//! The CronJobs that look after storage.
//!
//! They differ in which labels and job settings they honour, as the operator's do.

use fleetward_driver::{Child, Halt, Invalid, Takeover};
use serde_json::{Value, json};

use super::{
    Blueprint, Env,
    batch::{self, ROLLOVER_FIELD, Task},
    spark,
};
use crate::{
    facts::Facts,
    kinds, names,
    spec::{Common, Scheduled, StorageType},
};

/// A Job's name is its CronJob's and eleven more characters, and must fit in a label.
const MAX_NAME: usize = names::MAX_LABEL - 11;
const BEFORE_MIDNIGHT: &str = "55 23 * * *";
const MIDNIGHT: &str = "0 0 * * *";

pub fn render(blueprint: &Blueprint<'_>) -> Result<Vec<Child>, Halt> {
    let storage = &blueprint.spec.storage;
    let mut children = Vec::new();
    if storage.kind == StorageType::Elasticsearch && storage.es_index_cleaner.enabled != Some(false)
    {
        children.push(index_cleaner(blueprint)?);
    }
    if storage.uses_aliases() {
        children.extend([rollover(blueprint)?, lookback(blueprint)?]);
    }
    if let Some(backend) = spark::backend_env(blueprint).filter(|_| storage.computes_dependencies())
    {
        children.push(spark_dependencies(blueprint, &backend)?);
    }
    let corrected = |child| replacing_wrong(blueprint, child);
    children.into_iter().map(corrected).collect()
}

/// Has a takeover replace the operator's pod template if that works on other indices, or runs a build
/// of Spark that may be for another backend. A CronJob has no running pods to spare.
fn replacing_wrong(blueprint: &Blueprint<'_>, child: Child) -> Result<Child, Halt> {
    let images = Facts::of(blueprint.context, child.reference())?.images;
    let may_be_wrong_build = images.values().any(|it| spark::is_untagged_default(it));
    let mut policy = child.policy();
    if may_be_wrong_build || blueprint.storage_settings.names_indices_elsewhere() {
        policy.takeover = Takeover::Supersede;
    }
    Ok(child.with_policy(policy))
}

fn index_cleaner(blueprint: &Blueprint<'_>) -> Result<Child, Invalid> {
    let (storage, settings) = (&blueprint.spec.storage, &blueprint.storage_settings);
    let (cleaner, block) = (&storage.es_index_cleaner, &storage.es_index_cleaner.job);
    let rolled_over = match settings.flag("es.use-aliases") {
        Some(flag) if flag.eq_ignore_ascii_case("true") => Env::default().set("ROLLOVER", "true"),
        Some(_) => Env::default(),
        None => settings.env(&[("ROLLOVER", "es.use-aliases")]),
    };
    let task = Task {
        name: names::shorten(blueprint.name, "es-index-cleaner", MAX_NAME),
        common: Common {
            image_pull_policy: block.common.image_pull_policy.clone(),
            container_security_context: block.common.container_security_context.clone(),
            ..blueprint.merged(&block.common)
        },
        image: blueprint.image(&block.image, "jaeger-es-index-cleaner"),
        args: vec![
            cleaner.number_of_days.unwrap_or(7).to_string(),
            batch::elasticsearch_url(blueprint),
        ],
        env: batch::elasticsearch_env(blueprint)
            .then(&blueprint.proxy)
            .then(&rolled_over),
        restart_policy: "Never",
    };
    let field = "spec.storage.esIndexCleaner";
    let task = task
        .trusting(blueprint, field)?
        .certified(blueprint, field)?;
    let mut head = task.head(blueprint, kinds::CRON_JOB, "cronjob-es-index-cleaner");
    head.annotations = task.annotations();
    let mut job = single_pod(block);
    job["ttlSecondsAfterFinished"] = json!(block.ttl_seconds_after_finished);
    job["template"] = task.template(blueprint, &head.labels);
    job["template"]["spec"]["priorityClassName"] = json!(cleaner.priority_class_name);
    head.child(body(field, block, BEFORE_MIDNIGHT, None, &job)?)
}

fn rollover(blueprint: &Blueprint<'_>) -> Result<Child, Invalid> {
    let block = &blueprint.spec.storage.es_rollover;
    let env = Env::default().given("CONDITIONS", block.conditions.get());
    alias_upkeep(blueprint, "rollover", env, single_pod(&block.job))
}

fn lookback(blueprint: &Blueprint<'_>) -> Result<Child, Invalid> {
    let block = &blueprint.spec.storage.es_rollover;
    let mut env = Env::default();
    if let Some((unit, count)) = block.read_ttl.seconds().map(in_largest_whole_unit) {
        env = env.set("UNIT", unit).set("UNIT_COUNT", count.to_string());
    }
    let job = json!({ "ttlSecondsAfterFinished": block.job.ttl_seconds_after_finished });
    alias_upkeep(blueprint, "lookback", env, job)
}

/// A CronJob that runs the rollover tool's `action` with the settings in `job`.
fn alias_upkeep(
    blueprint: &Blueprint<'_>,
    action: &str,
    env: Env,
    mut job: Value,
) -> Result<Child, Invalid> {
    let name = names::shorten(blueprint.name, &format!("es-{action}"), MAX_NAME);
    let head = blueprint.head(kinds::CRON_JOB, &name, &format!("cronjob-es-{action}"));
    let task = Task::rollover(blueprint, name, action, &env.then(&blueprint.proxy))
        .trusting(blueprint, ROLLOVER_FIELD)?
        .certified(blueprint, ROLLOVER_FIELD)?;
    let user_labels = task.common.labels.clone();
    job["template"] = task.template(blueprint, &user_labels);
    let block = &blueprint.spec.storage.es_rollover.job;
    head.child(body(ROLLOVER_FIELD, block, MIDNIGHT, Some("Forbid"), &job)?)
}

fn in_largest_whole_unit(seconds: u64) -> (&'static str, u64) {
    match (seconds % 3600, seconds % 60) {
        (0, _) => ("hours", seconds / 3600),
        (_, 0) => ("minutes", seconds / 60),
        _ => ("seconds", seconds),
    }
}

fn spark_dependencies(blueprint: &Blueprint<'_>, backend: &Env) -> Result<Child, Invalid> {
    let storage = &blueprint.spec.storage;
    let (spark, block) = (&storage.dependencies, &storage.dependencies.job);
    let own = block.common.alone();
    let task = Task {
        name: names::shorten(blueprint.name, "spark-dependencies", MAX_NAME),
        common: Common {
            volumes: own.volumes,
            volume_mounts: own.volume_mounts,
            ..blueprint.merged(&block.common)
        },
        image: spark::image(blueprint),
        args: Vec::new(),
        env: Env::default()
            .set("STORAGE", storage.kind.to_string())
            .given("SPARK_MASTER", spark.spark_master.get())
            .given("JAVA_OPTS", spark.java_opts.get())
            .then(backend)
            .then(&blueprint.proxy),
        restart_policy: "Never",
    };
    let head = task.head(blueprint, kinds::CRON_JOB, "spark-dependencies");
    let mut job = single_pod(block);
    job["template"] = task.template(blueprint, &head.labels);
    let field = "spec.storage.dependencies";
    head.child(body(field, block, BEFORE_MIDNIGHT, Some("Forbid"), &job)?)
}

/// The settings of a Job that runs one pod, and retries as often as `block` says.
fn single_pod(block: &Scheduled) -> Value {
    json!({ "parallelism": 1, "backoffLimit": block.backoff_limit })
}

/// The CronJob that `block`, at the path `field`, asks for.
fn body(
    field: &str,
    block: &Scheduled,
    default_schedule: &str,
    concurrency: Option<&str>,
    job: &Value,
) -> Result<Value, Invalid> {
    let schedule = block.schedule.or(default_schedule);
    if !looks_like_cron(schedule) {
        let problem =
            format!("must have five fields, like \"{default_schedule}\", or be like @daily");
        return Err(Invalid::new(format!("{field}.schedule"), problem));
    }
    Ok(json!({ "spec": {
        "schedule": schedule,
        "concurrencyPolicy": concurrency,
        "successfulJobsHistoryLimit": block.successful_jobs_history_limit,
        "jobTemplate": { "spec": job },
    } }))
}

/// Whether `schedule` has the right shape, after any `TZ=`. The API server judges its fields.
fn looks_like_cron(schedule: &str) -> bool {
    let words = schedule.split_whitespace();
    let fields: Vec<&str> = words.skip_while(|word| word.contains("TZ=")).collect();
    fields.len() == 5 || fields.first().is_some_and(|first| first.starts_with('@'))
}
