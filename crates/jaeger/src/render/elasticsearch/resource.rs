//! The `Elasticsearch` resource, and the wait for its nodes.

use fleetward_driver::{Child, Halt, Invalid, MetadataQuery, ObjectRef, Readiness, Stage};
use serde_json::{Value, json};

use super::{Client, Elasticsearch};
use crate::{
    kinds, names,
    render::{Blueprint, blueprint::waiting_for, stores},
    spec::Role,
};

const STAGE: &str = "elasticsearch";
const MAX_MASTERS: u32 = 3;
/// The Elasticsearch operator builds names of up to 63 characters around a node group's ID.
const MAX_GROUP_ID: usize = 42;
/// On the workloads that the Elasticsearch operator makes: the resource that they belong to.
const CLUSTER_LABEL: &str = "cluster-name";

/// The stage that is done once Elasticsearch can take clients.
pub fn stage(blueprint: &Blueprint<'_>, cluster: &Elasticsearch) -> Result<Stage, Halt> {
    let remedy = "install OpenShift's Elasticsearch operator, or set the option es.server-urls of \
                  spec.storage";
    if let Some(missing) = blueprint.missing_api(&kinds::ELASTICSEARCH, remedy)? {
        return Ok(Stage::new(STAGE, Vec::new()).awaiting(Some(missing)));
    }
    let (context, child) = (blueprint.context, resource(blueprint, cluster)?);
    let reference = child.reference().clone();
    if !blueprint.spec.storage.elasticsearch.do_not_provision {
        let blocker = missing_nodes(blueprint, cluster, &reference)?;
        return Ok(Stage::new(STAGE, vec![stores::kept(blueprint, child)?]).awaiting(blocker));
    }
    Ok(if context.child(&reference)?.is_some() {
        // The spec still needs the one that we made, so it is left as it is and not released.
        Stage::new(STAGE, vec![stores::frozen(child)])
    } else {
        let is_absent = context.input(reference.clone())?.is_none();
        let why = "it does not exist, and doNotProvision is set";
        Stage::new(STAGE, Vec::new()).awaiting(is_absent.then(|| waiting_for(&reference, why)))
    })
}

fn resource(blueprint: &Blueprint<'_>, cluster: &Elasticsearch) -> Result<Child, Invalid> {
    let block = &blueprint.spec.storage.elasticsearch;
    let mut head = blueprint.head(kinds::ELASTICSEARCH, &cluster.name, "elasticsearch");
    // The Elasticsearch operator copies these labels, and the Jaeger operator prunes by this one.
    head.labels.remove("app.kubernetes.io/managed-by");
    if cluster.operator_certifies {
        const PREFIX: &str = "logging.openshift.io/elasticsearch-cert";
        head.annotations
            .insert(format!("{PREFIX}-management"), "true".into());
        for client in [Client::Jaeger, Client::Curator] {
            let key = format!("{PREFIX}.{}", cluster.secret(client));
            if !names::is_label_key(&key) {
                let problem = format!("is too long for the annotation {key}");
                return Err(Invalid::new(format!("{}.name", super::FIELD), problem));
            }
            head.annotations.insert(key, client.common_name().into());
        }
    }
    let resources = match &block.resources {
        Some(given) => json!(given),
        None => {
            json!({ "limits": { "memory": "16Gi" }, "requests": { "cpu": "1", "memory": "16Gi" } })
        }
    };
    head.child(json!({ "spec": {
        "managementState": "Managed",
        "redundancyPolicy": cluster.redundancy,
        "nodeSpec": { "image": block.image, "resources": resources, "tolerations": block.tolerations },
        "nodes": node_groups(blueprint, cluster.nodes),
    } }))
}

fn node_groups(blueprint: &Blueprint<'_>, nodes: u32) -> Vec<Value> {
    const ROLES: [&str; 3] = ["master", "client", "data"];
    let block = &blueprint.spec.storage.elasticsearch;
    let id = names::to_dns(&format!("{}{}", blueprint.namespace, blueprint.name));
    let id = names::cut(&id, MAX_GROUP_ID).replace('-', "");
    let group = |count: u32, roles: &[&str], id: &str| {
        json!({
            "nodeCount": count,
            "roles": roles,
            "genUUID": id,
            "storage": block.storage,
            "nodeSelector": block.node_selector,
            "proxyResources": block.proxy_resources,
        })
    };
    if nodes <= MAX_MASTERS {
        return vec![group(nodes, &ROLES, &id)];
    }
    vec![
        group(MAX_MASTERS, &ROLES, &format!("{id}master")),
        group(nodes - MAX_MASTERS, &ROLES[1..], &id),
    ]
}

/// Why clients cannot start yet. Once they run it is not asked again: a node that restarts must
/// not hold up an edit.
fn missing_nodes(
    blueprint: &Blueprint<'_>,
    cluster: &Elasticsearch,
    reference: &ObjectRef,
) -> Result<Option<Readiness>, Halt> {
    let query = blueprint.live_deployment(Role::Query)?;
    if query.elasticsearch_secret == Some(cluster.secret(Client::Jaeger)) {
        return Ok(None);
    }
    let mut ready = 0_u64;
    for kind in [kinds::DEPLOYMENT.kind, kinds::STATEFUL_SET.kind] {
        let metadata_query = MetadataQuery::of(kind)
            .labelled("component", "elasticsearch")
            .keeping(&[CLUSTER_LABEL]);
        for (workload, found) in blueprint.context.metadata_query(metadata_query)? {
            if workload.namespace == reference.namespace
                && found.label(CLUSTER_LABEL) == Some(&cluster.name)
                && !found.terminating
                && let Some(object) = blueprint.context.input(workload.clone())?
            {
                ready += ready_nodes(workload, &object.decode().unwrap_or_default());
            }
        }
    }
    let progress = format!("{ready} of {} nodes are ready", cluster.nodes);
    Ok((ready < cluster.nodes.into()).then(|| waiting_for(reference, &progress)))
}

/// A Deployment is one node, and a StatefulSet has several.
fn ready_nodes(workload: &ObjectRef, object: &Value) -> u64 {
    let count = |field| object["status"][field].as_u64().unwrap_or(0);
    if workload.kind == kinds::STATEFUL_SET.kind {
        count("readyReplicas")
    } else {
        // A new Deployment has 0 of 0 available.
        u64::from(count("replicas") > 0 && count("availableReplicas") == count("replicas"))
    }
}
