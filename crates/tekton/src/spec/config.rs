//! The fields of a `TektonConfig` that are not a component's.

use super::{
    common::{MAX, TEXT_MAP},
    field::{
        Field,
        Type::{self, Bool, Group, Integer, List, Matching, OneOf, Open},
        field,
    },
    is_schedule,
};

const ANYTHING: Type = Open(|_| Ok(()));

/// The kind of run that `name` stands for, as `tkn` calls it.
pub fn run_kind(name: &str) -> Option<&'static str> {
    match &*name.trim().to_lowercase() {
        "pipelinerun" | "pipelineruns" | "pr" => Some("pipelinerun"),
        "taskrun" | "taskruns" | "tr" => Some("taskrun"),
        _ => None,
    }
}

#[rustfmt::skip]
pub(super) const OWN: &[Field] = &[
    field("profile", OneOf(&["lite", "basic", "all"]), "lite is Pipelines alone; basic adds Triggers, Chains and Results; all adds Dashboard.").or("basic"),
    field("targetNamespaceMetadata", Group(&[&[
        field("labels", TEXT_MAP, "Its labels."),
        field("annotations", TEXT_MAP, "Its annotations."),
    ]]), "What to put on the target namespace."),
    field("pruner", Group(&[&[
        field("disabled", Bool, "Whether to delete no run, whatever a namespace asks for."),
        field("schedule", Matching(is_schedule, "a schedule such as 0 3 * * *"), "When to delete runs, as a CronJob's schedule. Without it, only namespaces that give their own are pruned."),
        field("resources", List(&Matching(|it| run_kind(it).is_some(), "pipelinerun or taskrun")), "The kinds to delete.").or("pipelinerun"),
        field("keep", Integer(1, MAX), "How many runs to keep.").or("100"),
        field("keep-since", Integer(1, MAX), "In place of keep: for how many minutes to keep runs."),
        field("prune-per-resource", Bool, "Whether that counts for each Pipeline or Task, and not for the namespace."),
        field("startingDeadlineSeconds", Integer(0, MAX), "How late a Job may start."),
    ]]), "The CronJobs that delete old runs."),
    field("addon", ANYTHING, "OpenShift's add-ons, which Fleetward does not install."),
    field("hub", ANYTHING, "Tekton Hub, which Fleetward does not install."),
    field("multiclusterProxyAAE", ANYTHING, "The multicluster proxy, which Fleetward does not install."),
    field("platforms", ANYTHING, "Pipelines as Code and OpenShift's settings, which Fleetward does not act on."),
    field("scheduler", ANYTHING, "Tekton's scheduler, which Fleetward does not install."),
    field("tektonpruner", ANYTHING, "The event-based pruner, which Fleetward does not install."),
];
