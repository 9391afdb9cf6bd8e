//! The Kafka cluster that Strimzi runs for a streaming instance that names no brokers.

use fleetward_driver::{
    Child, Halt, Health, Instance, Invalid, Object, Policy, Readiness, Resource, Stage, Update,
    conditions,
};
use serde_json::{Value, json};

use super::{Blueprint, digests, manifest::Head, stores, volumes::Mount};
use crate::{
    json::items,
    kinds,
    names::{self, MAX_LABEL},
    spec::{Common, Spec, Strategy},
};

/// The operator wrote its brokers into the spec, where only this tells them from the user's.
const PROVISIONED_ANNOTATION: &str = "jaegertracing.io/kafka-provisioned";
/// On a `Kafka` that Fleetward made with a node pool: the pool's name.
const POOL_ANNOTATION: &str = "fleetward.io/node-pool";
/// Strimzi 1.0 serves its kinds in this version alone. What is rendered here means the same in both.
const STABLE_VERSION: &str = "v1";
const TLS_PORT: u16 = 9093;
const REPLICAS: u8 = 3;

/// Points `spec` to the instance's own Kafka, if it is to have one.
pub fn connect(spec: &mut Spec, instance: &Instance) -> Result<(), Invalid> {
    let is_streaming = spec.strategy() == Strategy::Streaming;
    let clients = [
        ("producer", &mut spec.collector.scalable.server.options),
        ("consumer", &mut spec.ingester.server.options),
    ];
    let mut brokers = clients.iter();
    let names_brokers =
        brokers.any(|(side, options)| options.has(&format!("kafka.{side}.brokers")));
    if !is_streaming || names_brokers && instance.annotation(PROVISIONED_ANNOTATION) != Some("true")
    {
        return Ok(());
    }

    let (name, namespace) = (instance.name(), instance.namespace().unwrap_or_default());
    let service = format!("{name}-kafka-bootstrap");
    if !names::is_service_name(&service) {
        let problem = format!("it gives Kafka's Service the name {service}, which is no DNS label");
        return Err(Invalid::new("metadata.name", problem));
    }
    let user = format!("/var/run/secrets/{name}");
    let authority = format!("{user}-cluster-ca");
    let brokers = format!("{service}.{namespace}.svc.cluster.local:{TLS_PORT}");
    for (side, options) in clients {
        let mut set = |option, value: &str| options.set(&format!("kafka.{side}.{option}"), value);
        set("brokers", &brokers);
        set("authentication", "tls");
        set("tls.enabled", "true");
        set("tls.ca", &format!("{authority}/ca.crt"));
        set("tls.cert", &format!("{user}/user.crt"));
        set("tls.key", &format!("{user}/user.key"));
    }

    let volume = format!("kafkauser-{name}");
    let authority_volume = names::shorten(&volume, "cluster-ca", MAX_LABEL);
    let mounts = [
        Mount::secret(volume, name.into(), &user),
        Mount::secret(
            authority_volume,
            format!("{name}-cluster-ca-cert"),
            &authority,
        ),
    ];
    let mut credentials = Common::default();
    for Mount { volume, mount } in mounts.map(Mount::writable) {
        credentials.volumes.push(volume);
        credentials.volume_mounts.push(mount);
    }
    spec.common = credentials.over(&spec.common);
    spec.provisions_kafka = true;
    Ok(())
}

/// The cluster, and then its user.
pub fn stages(blueprint: &Blueprint<'_>) -> Result<Vec<Stage>, Halt> {
    if !blueprint.spec.provisions_kafka {
        return Ok(Vec::new());
    }
    let remedy = "install Strimzi, or set the options kafka.producer.brokers of spec.collector \
                  and kafka.consumer.brokers of spec.ingester";
    let kafka = served(blueprint, kinds::KAFKA)?;
    let pool = served(blueprint, kinds::KAFKA_NODE_POOL)?;
    let missing = match blueprint.missing_api(&kafka, remedy)? {
        None => missing_pools(blueprint, &pool)?,
        missing => missing,
    };
    if missing.is_some() {
        return Ok(vec![Stage::new("kafka", Vec::new()).awaiting(missing)]);
    }
    let kept = |child| stores::kept(blueprint, child);
    let cluster = cluster(blueprint, kafka, pool)?.into_iter().map(kept);
    Ok(vec![
        Stage::new("kafka", cluster.collect::<Result<_, _>>()?),
        Stage::new("kafka-user", vec![kept(user(blueprint)?)?]),
    ])
}

/// One of Strimzi's resources, in a version that the cluster serves if there is one.
fn served(blueprint: &Blueprint<'_>, mut resource: Resource) -> Result<Resource, Halt> {
    let context = blueprint.context;
    if !kinds::is_served(context, &resource)?
        && context.serves(&resource.kind.group, STABLE_VERSION)?
    {
        resource.version = STABLE_VERSION.into();
    }
    Ok(resource)
}

/// The readiness while Strimzi's CRDs are arriving, and that of `Kafka` speaks of node pools that are
/// not served yet. A Kafka that was made without one at that moment might never start.
fn missing_pools(blueprint: &Blueprint<'_>, pool: &Resource) -> Result<Option<Readiness>, Halt> {
    const FIELD: &str = "/schema/openAPIV3Schema/properties/status/properties/kafkaNodePools";
    let Some(missing) = blueprint.missing_api(pool, "install all of Strimzi's CRDs")? else {
        return Ok(None);
    };
    let definition = blueprint.context.input(kinds::definition(&kinds::KAFKA))?;
    let definition = definition.and_then(|it| it.decode::<Value>().ok());
    let has_pools =
        |it: Value| items(&it["spec"]["versions"]).any(|it| it.pointer(FIELD).is_some());
    Ok(definition.is_some_and(has_pools).then_some(missing))
}

/// Judges a `Kafka` or a `KafkaUser`.
pub fn health(object: &Value) -> Health {
    let holding = |kind| {
        let condition = conditions::find(&object["status"], kind);
        (condition["status"].as_str()?.eq_ignore_ascii_case("True")).then_some(condition)
    };
    if holding("Ready").is_some() {
        return Health::Healthy;
    }
    let why = holding("NotReady").and_then(|condition| condition["message"].as_str());
    Health::Waiting(why.unwrap_or("Strimzi does not report it as ready").into())
}

/// The `Kafka`, after its node pool if it has one of ours.
fn cluster(blueprint: &Blueprint<'_>, kafka: Resource, pool: Resource) -> Result<Vec<Child>, Halt> {
    let head = blueprint.head(kafka, blueprint.name, "kafka");
    if !kinds::is_installed(blueprint.context, &pool)? {
        return Ok(vec![with_zookeeper(head)?]);
    }
    Ok(match blueprint.context.input(head.reference())? {
        Some(live) if live.annotation(POOL_ANNOTATION).is_none() => vec![as_it_is(head, live)?],
        _ => with_kraft(blueprint, head, pool)?,
    })
}

/// Only its owner can migrate a Kafka to node pools, with edits that must not be undone.
fn as_it_is(mut head: Head, live: &Object) -> Result<Child, Invalid> {
    let mut live: Value = live.decode().unwrap_or_default();
    let api_version = live["apiVersion"].as_str().unwrap_or_default();
    if let Some((_, version)) = api_version.split_once('/') {
        head.resource.version = version.to_owned().into();
    }
    // This is applied once, if the Kafka is taken over or taken back.
    let child = head.child(json!({ "spec": live["spec"].take() }))?;
    Ok(child.with_policy(Policy {
        update: Update::Never,
        ..Policy::default()
    }))
}

fn with_kraft(
    blueprint: &Blueprint<'_>,
    mut head: Head,
    pool: Resource,
) -> Result<Vec<Child>, Invalid> {
    // A pod's name has both the cluster's and the pool's, and must fit in a label.
    let name = format!("nodes-{}", &digests::of(blueprint.name)[..6]);
    let pool = member(blueprint, pool, &name, "kafkanodepool");
    let nodes =
        json!({ "replicas": REPLICAS, "roles": ["controller", "broker"], "storage": disks() });

    head.annotations.insert(POOL_ANNOTATION.into(), name);
    // Strimzi needs these until 0.47.
    for switch in ["strimzi.io/kraft", "strimzi.io/node-pools"] {
        head.annotations.insert(switch.into(), "enabled".into());
    }
    let mut spec = shared_spec();
    spec["kafka"]["config"]["default.replication.factor"] = REPLICAS.into();
    spec["kafka"]["config"]["min.insync.replicas"] = 2.into();
    Ok(vec![
        pool.child(json!({ "spec": nodes }))?,
        head.child(json!({ "spec": spec }))?,
    ])
}

fn with_zookeeper(head: Head) -> Result<Child, Invalid> {
    let mut spec = shared_spec();
    spec["kafka"]["replicas"] = REPLICAS.into();
    spec["kafka"]["storage"] = disks();
    spec["kafka"]["config"]["log.message.format.version"] = "2.3".into();
    spec["zookeeper"] = json!({ "replicas": REPLICAS, "storage": claim() });
    head.child(json!({ "spec": spec }))
}

/// What a `Kafka` says with or without a node pool.
fn shared_spec() -> Value {
    json!({
        "kafka": {
            "listeners": [
                { "name": "plain", "type": "internal", "port": 9092, "tls": false },
                { "name": "tls", "type": "internal", "port": TLS_PORT, "tls": true },
            ],
            "config": {
                "offsets.topic.replication.factor": REPLICAS,
                "transaction.state.log.replication.factor": REPLICAS,
                "transaction.state.log.min.isr": 2,
            },
        },
        "entityOperator": { "topicOperator": {}, "userOperator": {} },
    })
}

fn claim() -> Value {
    json!({ "type": "persistent-claim", "size": "100Gi", "deleteClaim": false })
}

fn disks() -> Value {
    let mut volume = claim();
    volume["id"] = 0.into();
    json!({ "type": "jbod", "volumes": [volume] })
}

/// Starts a resource that belongs to the instance's `Kafka`.
fn member(blueprint: &Blueprint<'_>, resource: Resource, name: &str, component: &str) -> Head {
    let mut head = blueprint.head(resource, name, component);
    head.labels
        .insert("strimzi.io/cluster".into(), blueprint.name.into());
    head
}

fn user(blueprint: &Blueprint<'_>) -> Result<Child, Halt> {
    let resource = served(blueprint, kinds::KAFKA_USER)?;
    let head = member(blueprint, resource, blueprint.name, "kafkauser");
    Ok(head.child(json!({ "spec": { "authentication": { "type": "tls" } } }))?)
}
