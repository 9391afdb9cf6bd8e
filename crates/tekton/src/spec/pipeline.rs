//! The settings of Tekton Pipelines, by the ConfigMap that gets them.

use super::{
    common::{MAX, TEXT_MAP},
    field::{
        Field,
        Type::{self, Bool, Integer, Matching, OneOf, SomeOf, Text},
        field,
    },
};

const YAML: Type = Matching(
    |it| serde_saphyr::from_str::<Option<serde_json::Map<_, _>>>(it).is_ok(),
    "a mapping in YAML",
);

#[rustfmt::skip]
pub const FEATURE_FLAGS: &[Field] = &[
    field("await-sidecar-readiness", Bool, "Whether steps wait for a task's sidecars to be ready.").or("true"),
    field("coschedule", OneOf(&["workspaces", "pipelineruns", "isolate-pipelinerun", "disabled"]), "Which of a run's pods share a node.").or("workspaces"),
    field("disable-creds-init", Bool, "Whether steps go without the credentials of their ServiceAccount.").or("false"),
    field("disable-inline-spec", SomeOf(&["pipeline", "pipelinerun", "taskrun"]), "The kinds that may not embed a spec."),
    field("embedded-status", Text, "How much of its tasks' status a run holds, in old releases."),
    field("enable-api-fields", OneOf(&["stable", "beta", "alpha"]), "The least mature features that may be used.").or("beta"),
    field("enable-cel-in-whenexpression", Bool, "Whether when expressions may use CEL.").or("false"),
    field("enable-custom-tasks", Bool, "Whether pipelines may have custom tasks.").or("true"),
    field("enable-param-enum", Bool, "Whether parameters may list their allowed values.").or("false"),
    field("enable-provenance-in-status", Bool, "Whether a run's status says where its definition came from.").or("true"),
    field("enable-step-actions", Bool, "Whether StepActions may be used, in releases where that is optional.").or("true"),
    field("enforce-nonfalsifiability", OneOf(&["none", "spire"]), "What signs a run's results.").or("none"),
    field("keep-pod-on-cancel", Bool, "Whether a cancelled run keeps its pod.").or("false"),
    field("max-result-size", Integer(0, 1_572_863), "The most bytes of a result from sidecar logs.").or("4096"),
    field("require-git-ssh-secret-known-hosts", Bool, "Whether an SSH Secret must have known_hosts.").or("false"),
    field("results-from", OneOf(&["termination-message", "sidecar-logs"]), "How results leave a pod.").or("termination-message"),
    field("running-in-environment-with-injected-sidecars", Bool, "Whether pods may get sidecars from a webhook.").or("true"),
    field("send-cloudevents-for-runs", Bool, "Whether custom runs send CloudEvents.").or("true"),
    field("set-security-context", Bool, "Whether the containers that Tekton adds to a pod are restricted.").or("false"),
    field("trusted-resources-verification-no-match-policy", OneOf(&["ignore", "warn", "fail"]), "What becomes of a resource that no VerificationPolicy matches.").or("ignore"),
];

#[rustfmt::skip]
pub const DEFAULTS: &[Field] = &[
    field("default-affinity-assistant-pod-template", YAML, "The pod template of affinity assistants, as YAML."),
    field("default-cloud-events-sink", Text, "Where CloudEvents go."),
    field("default-forbidden-env", Text, "The variables that a pod template may not set."),
    field("default-managed-by-label-value", Text, "The label app.kubernetes.io/managed-by of runs' pods."),
    field("default-max-matrix-combinations-count", Text, "The most combinations of a matrix."),
    field("default-pod-template", YAML, "The pod template of runs, as YAML."),
    field("default-resolver-type", Text, "The resolver of a reference that names none."),
    field("default-service-account", Text, "The ServiceAccount of a run that names none."),
    field("default-task-run-workspace-binding", Text, "The binding of a workspace that a run leaves out, as YAML."),
    field("default-timeout-minutes", Integer(1, MAX), "The timeout of a run that gives none."),
];

#[rustfmt::skip]
pub const METRICS: &[Field] = &[
    field("metrics.count.enable-reason", Bool, "Whether counts are divided by reason.").or("false"),
    field("metrics.pipelinerun.duration-type", Text, "The type of the metric for PipelineRuns' durations.").or("histogram"),
    field("metrics.pipelinerun.level", Text, "How finely PipelineRuns are counted.").or("pipeline"),
    field("metrics.taskrun.duration-type", Text, "The type of the metric for TaskRuns' durations.").or("histogram"),
    field("metrics.taskrun.level", Text, "How finely TaskRuns are counted.").or("task"),
];

#[rustfmt::skip]
pub const TRACING: &[Field] = &[
    field("traces.credentialsSecret", Text, "The Secret with the login for the endpoint."),
    field("traces.enabled", Bool, "Whether runs are traced."),
    field("traces.endpoint", Text, "Where traces go."),
];

#[rustfmt::skip]
pub const RESOLVERS: &[Field] = &[
    field("enable-bundles-resolver", Bool, "Whether references may name OCI bundles.").or("true"),
    field("enable-cluster-resolver", Bool, "Whether references may name other namespaces.").or("true"),
    field("enable-git-resolver", Bool, "Whether references may name Git repositories.").or("true"),
    field("enable-hub-resolver", Bool, "Whether references may name a hub.").or("true"),
];

#[rustfmt::skip]
pub(super) const OTHERS: &[Field] = &[
    field("bundles-resolver-config", TEXT_MAP, "Entries of the ConfigMap bundleresolver-config."),
    field("cluster-resolver-config", TEXT_MAP, "Entries of the ConfigMap cluster-resolver-config."),
    field("git-resolver-config", TEXT_MAP, "Entries of the ConfigMap git-resolver-config."),
    field("hub-resolver-config", TEXT_MAP, "Entries of the ConfigMap hubresolver-config."),
    field("disable-affinity-assistant", Bool, "It has no effect; see coschedule."),
    field("enable-tekton-oci-bundles", Bool, "It has no effect; see enable-bundles-resolver."),
    field("scope-when-expressions-to-task", Bool, "It has no effect."),
    field("verification-mode", Text, "It has no effect; see trusted-resources-verification-no-match-policy."),
];
