//! The fields that several kinds have.

use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    autoscaling::v2::HorizontalPodAutoscaler,
    core::v1::{ConfigMap, Toleration},
    networking::v1::NetworkPolicySpec,
};

use super::field::{
    Field,
    Type::{self, Bool, Group, Integer, List, Map, Matching, Number, OneOf, Open, Text},
    field, is_a,
};

pub const MAX: i64 = i32::MAX as i64;
pub const TEXT_MAP: Type = Map(&Text);

pub fn is_dns_label(text: &str) -> bool {
    let is_plain = |c| matches!(c, 'a'..='z' | '0'..='9' | '-');
    (1..=63).contains(&text.len()) && text.chars().all(is_plain) && text.trim_matches('-') == text
}

#[rustfmt::skip]
pub const PLACEMENT: &[Field] = &[
    field("targetNamespace", Matching(is_dns_label, "the name of a namespace"), "The namespace to install into. It is required, and is made if it is missing."),
    field("config", Group(&[&[
        field("nodeSelector", TEXT_MAP, "The labels of the nodes that the pods may run on."),
        field("tolerations", List(&Open(is_a::<Toleration>)), "The taints that the pods tolerate."),
        field("priorityClassName", Text, "The pods' PriorityClass."),
    ]]), "Where the pods run."),
];

#[rustfmt::skip]
pub const NETWORK_POLICY: &[Field] = &[
    field("networkPolicy", Group(&[&[
        field("disabled", Bool, "Whether to make no NetworkPolicy."),
        field("policies", Map(&Open(is_a::<NetworkPolicySpec>)), "Specs by name, each in place of the default policy of that name or beside them."),
    ]]), "The NetworkPolicies of the pods."),
];

#[rustfmt::skip]
pub const OPTIONS: &[Field] = &[
    field("options", Group(&[&[
        field("disabled", Bool, "Whether to leave these options out."),
        field("configMaps", Map(&Open(is_a::<ConfigMap>)), "By name: labels, annotations and data to add to a ConfigMap, or a new one."),
        field("deployments", Map(&Open(is_a::<Deployment>)), "By name: what to change in a Deployment."),
        field("statefulSets", Map(&Open(is_a::<StatefulSet>)), "By name: what to change in a StatefulSet."),
        field("horizontalPodAutoscalers", Map(&Open(is_a::<HorizontalPodAutoscaler>)), "By name: what to change in an autoscaler, or a new one."),
        field("webhookConfigurationOptions", Map(&Group(&[&[
            field("failurePolicy", OneOf(&["Ignore", "Fail"]), "What becomes of a request if the webhook fails."),
            field("timeoutSeconds", Integer(1, 30), "How long the webhook has to answer."),
            field("sideEffects", OneOf(&["None", "NoneOnDryRun", "Some", "Unknown"]), "Whether the webhook has side effects."),
        ]])), "By name: what to change in a webhook configuration."),
    ]]), "Changes to single objects of the release, which are made last."),
];

#[rustfmt::skip]
pub const LEADER_ELECTION: &[Field] = &[
    field("buckets", Integer(1, 10), "Into how many parts the replicas divide the work."),
];

#[rustfmt::skip]
pub const PERFORMANCE_FLAGS: &[Field] = &[
    field("disable-ha", Bool, "Whether Pipelines' controller does without leader election.").or("false"),
    field("threads-per-controller", Integer(1, MAX), "How many objects of a kind it reconciles at once."),
    field("kube-api-qps", Number, "How many requests it may send in a second."),
    field("kube-api-burst", Integer(0, MAX), "How many requests it may send in a burst."),
];

#[rustfmt::skip]
pub const PERFORMANCE: &[Field] = &[
    field("performance", Group(&[LEADER_ELECTION, PERFORMANCE_FLAGS, &[
        field("replicas", Integer(0, MAX), "How many replicas the controller has."),
        field("statefulset-ordinals", Bool, "Whether the controller is a StatefulSet, with one bucket for each replica."),
    ]]), "The tuning of the controller."),
];

#[rustfmt::skip]
pub const DISABLED: &[Field] = &[
    field("disabled", Bool, "In a TektonConfig, whether to leave this component out."),
];

#[rustfmt::skip]
pub const PARAMS: &[Field] = &[
    field("params", List(&Group(&[&[field("name", Text, "Its name."), field("value", Text, "Its value.")]])), "For OpenShift. They have no effect."),
];
