//! The Deployments: all-in-one, or the collector, the query service and the ingester.

use std::collections::BTreeSet;

use fleetward_driver::{Child, Halt, Invalid, ObjectRef};
use serde_json::json;

use super::{
    Blueprint, agent,
    config_files::ConfigFile,
    digests::{self, CERTIFICATE_DIGEST, CONFIGURATION_DIGEST, SAMPLING_DIGEST, SECRET_DIGEST},
    elasticsearch::{Client, Elasticsearch},
    jaeger_1, jaeger_2,
    openshift::{
        proxy,
        trust::{self, Bundle},
    },
    rollout,
    secrets::{self, Credentials},
    volumes::Mount,
    workload::{self, Workload},
};
use crate::{
    spec::{Common, Role, StorageType, Strategy},
    v2::Jaeger2,
};

/// One role's Deployment, and what comes with it.
pub struct Deployment {
    pub child: Child,
    /// Jaeger 2's ConfigMap, and its Secret if it needs one.
    pub configuration: Vec<Child>,
    /// The options that Jaeger 2 goes without.
    pub without_equivalent: BTreeSet<String>,
    /// A Secret that has gone, and without which Jaeger 2's configuration would be wrong.
    pub lost_secret: Option<ObjectRef>,
}

/// The Deployment of `role`. `certificate` is the digest of what Elasticsearch's clients mount.
pub fn render(
    blueprint: &Blueprint<'_>,
    role: Role,
    certificate: Option<&str>,
) -> Result<Deployment, Halt> {
    let spec = blueprint.spec;
    let replicas = replicas(blueprint, role)?;
    let (flags, mounts) = settings(blueprint, role);
    let mut credentials = Credentials::of(blueprint.context, spec, role)?;
    let translate = || jaeger_2::translate(blueprint, role, &flags, &credentials);
    let new = spec.runs_jaeger_2.then(translate).transpose()?;

    let mut workload = assemble(blueprint, role, flags, mounts, new.as_ref())?;
    let mut configuration = Vec::new();
    if let Some(new) = &new {
        configuration.push(jaeger_2::config_map(blueprint, role, new)?);
        if let Some(secret) = jaeger_2::escaped_secret(blueprint, role, new, &credentials)? {
            // It comes last, so its variables replace the originals.
            credentials
                .env_from
                .push(secrets::source(&secret.reference().name));
            configuration.push(secret);
        }
    }
    let has_secrets = !credentials.env_from.is_empty();
    workload.pod.containers[0].env_from = Some(credentials.env_from);
    place(blueprint, role, &mut workload);
    accompany(blueprint, role, &mut workload)?;

    // New pods could not start without a Secret, so its loss must not replace the running ones.
    let running = blueprint.live(&workload.head)?.secret_digest;
    let running = running.filter(|_| credentials.missing.is_some());
    let lost_secret = credentials
        .missing
        .filter(|_| running.is_some() && spec.runs_jaeger_2);
    let certificate = certificate.filter(|_| elasticsearch(blueprint, role).is_some());
    let file = new.as_ref().map(|new| digests::of(&new.config));
    for (annotation, digest) in [
        (SECRET_DIGEST, credentials.digest.or(running)),
        (SAMPLING_DIGEST, sampling_digest(blueprint, role)),
        (CERTIFICATE_DIGEST, certificate.map(Into::into)),
        (CONFIGURATION_DIGEST, file),
    ] {
        let entry = digest.map(|digest| (annotation.into(), digest));
        workload.pod_annotations.extend(entry);
    }

    let has_credentials = has_secrets || elasticsearch(blueprint, role).is_some();
    let strategy = rollout::strategy(blueprint, role, &workload.pod, has_credentials)?;
    Ok(Deployment {
        child: workload.child(json!({ "replicas": replicas, "strategy": strategy }))?,
        configuration,
        without_equivalent: new.map(|new| new.without_equivalent).unwrap_or_default(),
        lost_secret,
    })
}

/// The spec's count. If the spec no longer has one, we go on applying the last until someone else
/// scales the Deployment: an apply without it would drop to one replica at once.
fn replicas(blueprint: &Blueprint<'_>, role: Role) -> Result<Option<i32>, Halt> {
    match blueprint.spec.replicas(role) {
        Some(..0) => {
            let field = format!("{}.replicas", role.field());
            Err(Invalid::new(field, "must not be negative").into())
        }
        Some(count) => Ok(Some(count)),
        None => {
            let last = blueprint.live_deployment(role)?.applied_replicas;
            Ok(last.filter(|count| *count > 1))
        }
    }
}

/// Jaeger 1's flags, and the generated volumes that precede those of other containers.
fn settings(blueprint: &Blueprint<'_>, role: Role) -> (Vec<String>, Vec<Mount>) {
    let spec = blueprint.spec;
    let own = &spec.server(role).options;
    let prefixes = spec.backend(role).option_prefixes();
    let storage = spec.storage.options.of_backend(&prefixes);
    let mut flags: Vec<String> = own.flags().chain(storage.flags()).collect();
    let mut mounts = Vec::new();

    let ui = ConfigFile::ui(blueprint).filter(|_| role.serves_queries());
    let sampling = ConfigFile::sampling(spec).filter(|_| role.receives_spans());
    for file in ui.iter().chain(&sampling) {
        flags.push(file.flag());
        mounts.push(file.mount(blueprint));
    }
    if let Some((mount, tls)) =
        trust::collector_tls(blueprint, own).filter(|_| role.receives_spans())
    {
        flags.extend(tls);
        mounts.push(mount);
    }
    mounts.extend(Bundle::Trusted.mount(blueprint));
    if role == Role::AllInOne {
        mounts.extend(Bundle::Service.mount(blueprint));
    }
    mounts.extend(jaeger_1::plugin_mount(spec));
    mounts.extend(jaeger_2::mount(blueprint, role));

    flags.sort();
    if let Some(cluster) = elasticsearch(blueprint, role) {
        flags.extend(cluster.flags(&own.over(&storage)));
    }
    (flags, mounts)
}

/// The workload with Jaeger's own container.
fn assemble(
    blueprint: &Blueprint<'_>,
    role: Role,
    flags: Vec<String>,
    mounts: Vec<Mount>,
    new: Option<&Jaeger2>,
) -> Result<Workload, Halt> {
    let spec = blueprint.spec;
    let mut common = blueprint.merged(&spec.server(role).common);
    if role != Role::AllInOne {
        common.image_pull_secrets = spec.common.alone().image_pull_secrets;
    }
    blueprint.add_mounts(role.field(), &mut common, mounts)?;

    let (container, metrics_port) = match new {
        Some(new) => jaeger_2::container(blueprint, role, &common, new),
        None => jaeger_1::container(blueprint, role, &common, flags)?,
    };

    let mut head = blueprint.deployment_head(role);
    if role != Role::Ingester {
        head.annotations = workload::annotations(metrics_port);
    }
    if has_sidecar(blueprint, role) {
        head.annotations
            .insert(agent::INJECT_ANNOTATION.into(), blueprint.name.into());
    }
    let mut workload = Workload::new(blueprint, head, &common, container, metrics_port)?;
    workload.pod.init_containers = jaeger_1::plugin_installer(spec, &common).map(|init| vec![init]);
    Ok(workload)
}

/// Sets the fields that only some roles' blocks have.
fn place(blueprint: &Blueprint<'_>, role: Role, workload: &mut Workload) {
    let (spec, pod) = (blueprint.spec, &mut workload.pod);
    match role {
        Role::AllInOne => pod.priority_class_name = spec.all_in_one.priority_class_name.cloned(),
        Role::Collector => {
            let block = &spec.collector;
            pod.containers[0].lifecycle.clone_from(&block.lifecycle);
            pod.node_selector = Some(block.scalable.node_selector.clone());
            pod.priority_class_name = block.priority_class_name.cloned();
            pod.termination_grace_period_seconds = block.termination_grace_period_seconds;
        }
        Role::Query => {
            pod.node_selector = Some(spec.query.node_selector.clone());
            pod.priority_class_name = spec.query.priority_class_name.cloned();
        }
        Role::Ingester => pod.node_selector = Some(spec.ingester.node_selector.clone()),
    }
}

/// Adds the other containers and Elasticsearch's certificates. The operator added the sidecar
/// itself when streaming, and otherwise left it to its webhook, which came last.
fn accompany(blueprint: &Blueprint<'_>, role: Role, workload: &mut Workload) -> Result<(), Halt> {
    let spec = blueprint.spec;
    if role.serves_queries() {
        proxy::add_to(blueprint, workload)?;
    }
    let is_streaming = spec.strategy() == Strategy::Streaming;
    if has_sidecar(blueprint, role) && is_streaming {
        agent::add_sidecar(blueprint, workload)?;
    }
    if let Some(cluster) = elasticsearch(blueprint, role) {
        let jaeger = &mut workload.pod.containers[0];
        let mut common = Common {
            volume_mounts: jaeger.volume_mounts.take().unwrap_or_default(),
            ..Common::default()
        };
        blueprint.add_mounts(role.field(), &mut common, [cluster.mount(Client::Jaeger)])?;
        jaeger.volume_mounts = Some(common.volume_mounts);
        workload.add_volumes(common.volumes);
    }
    if has_sidecar(blueprint, role) && !is_streaming {
        agent::add_sidecar(blueprint, workload)?;
    }
    Ok(())
}

/// Jaeger 1's query service reports its own spans through an agent.
fn has_sidecar(blueprint: &Blueprint<'_>, role: Role) -> bool {
    let spec = blueprint.spec;
    role == Role::Query && spec.tracing_enabled(role) != Some(false) && !spec.runs_jaeger_2
}

/// The provisioned Elasticsearch, if `role` talks to it.
fn elasticsearch<'a>(blueprint: &'a Blueprint<'_>, role: Role) -> Option<&'a Elasticsearch> {
    let is_client = blueprint.spec.backend(role) == StorageType::Elasticsearch;
    blueprint.elasticsearch.as_ref().filter(|_| is_client)
}

/// Jaeger watches the UI's file, but reads the strategies again only when told to.
fn sampling_digest(blueprint: &Blueprint<'_>, role: Role) -> Option<String> {
    let options = &blueprint.spec.server(role).options;
    let reloads = options.has("sampling.strategies-reload-interval");
    let file =
        ConfigFile::sampling(blueprint.spec).filter(|_| role.receives_spans() && !reloads)?;
    Some(digests::of(&file.content))
}
