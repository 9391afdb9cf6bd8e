//! The kinds that the driver touches, and the permissions that follow from them.

use fleetward_driver::{
    Allowances, Context, GroupKind, Halt, MetadataQuery, ObjectRef, Resource, rule,
};
use k8s_openapi::api::rbac::v1::PolicyRule;

pub const JAEGER: Resource = namespaced("jaegertracing.io", "v1", "Jaeger", "jaegers");

pub const CONFIG_MAP: Resource = namespaced("", "v1", "ConfigMap", "configmaps");
pub const SERVICE: Resource = namespaced("", "v1", "Service", "services");
pub const SERVICE_ACCOUNT: Resource = namespaced("", "v1", "ServiceAccount", "serviceaccounts");
pub const DAEMON_SET: Resource = namespaced("apps", "v1", "DaemonSet", "daemonsets");
pub const DEPLOYMENT: Resource = namespaced("apps", "v1", "Deployment", "deployments");
pub const AUTOSCALER: Resource = namespaced(
    "autoscaling",
    "v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
);
pub const CRON_JOB: Resource = namespaced("batch", "v1", "CronJob", "cronjobs");
pub const JOB: Resource = namespaced("batch", "v1", "Job", "jobs");
pub const INGRESS: Resource = namespaced("networking.k8s.io", "v1", "Ingress", "ingresses");
pub const SECRET: Resource = namespaced("", "v1", "Secret", "secrets");
pub const CLUSTER_ROLE_BINDING: Resource =
    cluster_scoped(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings");

// A cluster may lack these, so nothing asks about one before `is_served` has said yes.
pub const ELASTICSEARCH: Resource = namespaced(
    "logging.openshift.io",
    "v1",
    "Elasticsearch",
    "elasticsearches",
);
pub const KAFKA: Resource = strimzi("Kafka", "kafkas");
pub const KAFKA_NODE_POOL: Resource = strimzi("KafkaNodePool", "kafkanodepools");
pub const KAFKA_USER: Resource = strimzi("KafkaUser", "kafkausers");
pub const ROUTE: Resource = namespaced("route.openshift.io", "v1", "Route", "routes");
pub const CONSOLE_LINK: Resource =
    cluster_scoped("console.openshift.io", "v1", "ConsoleLink", "consolelinks");

pub const NAMESPACE: Resource = cluster_scoped("", "v1", "Namespace", "namespaces");
pub const STATEFUL_SET: Resource = namespaced("apps", "v1", "StatefulSet", "statefulsets");
pub const INGRESS_CLASS: Resource =
    cluster_scoped("networking.k8s.io", "v1", "IngressClass", "ingressclasses");

const DEFINITION: Resource = cluster_scoped(
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);

pub const RBAC: &str = "rbac.authorization.k8s.io";
/// The ClusterRole that may review tokens and access.
pub const AUTH_DELEGATOR: &str = "system:auth-delegator";

const CHILDREN: &[Resource] = &[
    CONFIG_MAP,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    DAEMON_SET,
    DEPLOYMENT,
    AUTOSCALER,
    CRON_JOB,
    JOB,
    INGRESS,
    CLUSTER_ROLE_BINDING,
    ELASTICSEARCH,
    KAFKA,
    KAFKA_NODE_POOL,
    KAFKA_USER,
    ROUTE,
    CONSOLE_LINK,
];
const INPUTS: &[Resource] = &[NAMESPACE, STATEFUL_SET, INGRESS_CLASS, DEFINITION];

const fn cluster_scoped(
    group: &'static str,
    version: &'static str,
    kind: &'static str,
    plural: &'static str,
) -> Resource {
    Resource::cluster_scoped(GroupKind::new(group, kind), version, plural)
}

const fn namespaced(
    group: &'static str,
    version: &'static str,
    kind: &'static str,
    plural: &'static str,
) -> Resource {
    Resource::namespaced(GroupKind::new(group, kind), version, plural)
}

const fn strimzi(kind: &'static str, plural: &'static str) -> Resource {
    namespaced("kafka.strimzi.io", "v1beta2", kind, plural)
}

/// Whether the cluster serves the API of `resource`. The instance wakes when that changes.
pub fn is_served(context: &Context<'_>, resource: &Resource) -> Result<bool, Halt> {
    context.serves(&resource.kind.group, &resource.version)
}

/// As [`is_served`], for a custom resource whose group has other kinds that are installed without it.
pub fn is_installed(context: &Context<'_>, resource: &Resource) -> Result<bool, Halt> {
    if !is_served(context, resource)? {
        return Ok(false);
    }
    if context.is_namespaced(&resource.kind)?.is_some() {
        return Ok(true);
    }
    // Only this wakes the instance when the kind arrives.
    let definitions = context.metadata_query(MetadataQuery::of(DEFINITION.kind))?;
    Ok(definitions.contains_key(&definition(resource)))
}

/// The CRD of a custom resource.
pub fn definition(resource: &Resource) -> ObjectRef {
    DEFINITION.kind.object(None, &resource.qualified_name())
}

/// What a confined tenant's Jaegers get beyond an editor's rights. No spec chooses what these
/// children grant: the binding's role is fixed, and its subject is in the Jaeger's namespace.
pub fn allowances() -> Allowances {
    let children = [
        ELASTICSEARCH,
        KAFKA,
        KAFKA_NODE_POOL,
        KAFKA_USER,
        ROUTE,
        CLUSTER_ROLE_BINDING,
        CONSOLE_LINK,
    ];
    Allowances {
        children: children.map(|resource| resource.kind).into(),
        facts: vec![DEFINITION.kind, INGRESS_CLASS.kind, NAMESPACE.kind],
    }
}

/// The least that a worker needs for children and inputs.
pub fn permissions() -> Vec<PolicyRule> {
    let manage = ["get", "list", "watch", "create", "patch", "delete"];
    let mut rules = allow(&manage, CHILDREN);
    rules.extend(allow(&["get", "list", "watch"], INPUTS));
    // OpenShift asks for this before a Route may name its own host.
    let custom_host = ["routes/custom-host"];
    rules.push(rule(&ROUTE.kind.group, &custom_host, &["create", "update"]));
    // Kubernetes lets nobody grant a role that they neither hold nor may bind.
    rules.push(PolicyRule {
        resource_names: Some(vec![AUTH_DELEGATOR.into()]),
        ..rule(RBAC, &["clusterroles"], &["bind"])
    });
    rules
}

fn allow(verbs: &[&str], resources: &[Resource]) -> Vec<PolicyRule> {
    let groups = resources.chunk_by(|a, b| a.kind.group == b.kind.group);
    let rules = groups.map(|group| {
        let plurals: Vec<&str> = group.iter().map(|resource| &*resource.plural).collect();
        rule(&group[0].kind.group, &plurals, verbs)
    });
    rules.collect()
}

pub fn crds() -> Vec<serde_json::Value> {
    vec![serde_saphyr::from_str(include_str!("../crd.yaml")).expect("the CRD is valid YAML")]
}
