//! The status of Jobs, whose transitions the API server validates strictly.

use k8s_openapi::{
    api::{
        batch::v1::{Job, JobCondition, JobSpec, JobStatus},
        core::v1::PodSpec,
    },
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::workload::{Outcome, Workload, count};

const DEFAULT_BACKOFF_LIMIT: i32 = 6;

impl Workload for Job {
    fn pod_spec(&self) -> Option<&PodSpec> {
        self.spec.as_ref()?.template.spec.as_ref()
    }

    fn settle(&mut self, outcome: Outcome, now: &Time) {
        let Some(spec) = &self.spec else { return };
        let status = self.status.get_or_insert_default();
        if has(status, "Complete") || has(status, "Failed") {
            return;
        }
        if spec.suspend != Some(true) {
            let started = status.start_time.as_ref().unwrap_or(now);
            *status = run(spec, outcome, started, now);
        } else if !has(status, "Suspended") {
            status.active = None;
            status.conditions = Some(conditions(
                &["Suspended"],
                "JobSuspended",
                "Job suspended",
                now,
            ));
        }
    }
}

/// The status of a Job that is allowed to run.
fn run(spec: &JobSpec, outcome: Outcome, started: &Time, now: &Time) -> JobStatus {
    let parallelism = spec.parallelism.unwrap_or(1);
    let completions = spec.completions.unwrap_or(parallelism);
    let retries = spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT);
    let idle = JobStatus {
        start_time: Some(started.clone()),
        ready: Some(0),
        ..JobStatus::default()
    };
    // The server accepts a final condition only together with the one that announces it.
    match outcome {
        Outcome::Hang => JobStatus {
            active: count(parallelism.min(completions)),
            ..idle
        },
        Outcome::Succeed => JobStatus {
            succeeded: count(completions),
            completed_indexes: completed_indexes(spec, completions),
            completion_time: Some(now.clone()),
            conditions: Some(conditions(
                &["SuccessCriteriaMet", "Complete"],
                "CompletionsReached",
                "Reached expected number of succeeded pods",
                now,
            )),
            ..idle
        },
        Outcome::Fail => JobStatus {
            failed: count(retries.saturating_add(1)),
            conditions: Some(conditions(
                &["FailureTarget", "Failed"],
                "BackoffLimitExceeded",
                "Job has reached the specified backoff limit",
                now,
            )),
            ..idle
        },
    }
}

fn completed_indexes(spec: &JobSpec, completions: i32) -> Option<String> {
    match (spec.completion_mode.as_deref(), completions) {
        (Some("Indexed"), 1) => Some("0".into()),
        (Some("Indexed"), 2..) => Some(format!("0-{}", completions - 1)),
        _ => None,
    }
}

fn has(status: &JobStatus, type_: &str) -> bool {
    let mut conditions = status.conditions.iter().flatten();
    conditions.any(|it| it.type_ == type_ && it.status == "True")
}

fn conditions(types: &[&str], reason: &str, message: &str, now: &Time) -> Vec<JobCondition> {
    let condition = |&type_: &&str| JobCondition {
        type_: type_.into(),
        status: "True".into(),
        reason: Some(reason.into()),
        message: Some(message.into()),
        last_probe_time: Some(now.clone()),
        last_transition_time: Some(now.clone()),
    };
    types.iter().map(condition).collect()
}
