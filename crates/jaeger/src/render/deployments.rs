//! The Deployments: all-in-one, or the collector, the query service and the ingester.

use std::collections::BTreeSet;

use fleetward_driver::{Child, Halt, Invalid, ObjectRef};
use k8s_openapi::api::core::v1::Container;
use serde_json::json;

use super::{
    Blueprint, agent, backend,
    config_files::ConfigFile,
    digests::{
        CERTIFICATE_DIGEST, CONFIGURATION_DIGEST, SAMPLING_DIGEST, SECRET_DIGEST, {self},
    },
    elasticsearch::{Client, Elasticsearch},
    jaeger_2::Configuration,
    openshift::{
        proxy,
        trust::{
            Bundle, {self},
        },
    },
    pod,
    ports::{
        Port, {self},
    },
    processes::Process,
    rollout,
    secrets::Credentials,
    volumes::{
        Mount, {self},
    },
    workload::{
        Workload, {self},
    },
};
use crate::{
    StringMap,
    spec::{Common, Role, StorageType, Strategy},
    v2,
};

/// One role's Deployment, and what comes with it.
pub struct Deployment {
    pub role: Role,
    pub child: Child,
    /// Jaeger 2's ConfigMap.
    pub configuration: Option<Child>,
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
    let credentials = Credentials::of(blueprint, role)?;
    let jaeger_2 = spec
        .runs_jaeger_2
        .then(|| Configuration::new(blueprint, role, &flags, &credentials));
    let jaeger_2 = jaeger_2.transpose()?;

    let mut workload = assemble(blueprint, role, flags, mounts, jaeger_2.as_ref())?;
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
    for (annotation, digest) in [
        (SECRET_DIGEST, credentials.digest.or(running)),
        (SAMPLING_DIGEST, sampling_digest(blueprint, role)),
        (CERTIFICATE_DIGEST, certificate.map(Into::into)),
        (
            CONFIGURATION_DIGEST,
            jaeger_2.as_ref().map(Configuration::digest),
        ),
    ] {
        workload
            .pod_annotations
            .extend(digest.map(|digest| (annotation.into(), digest)));
    }

    let has_credentials = has_secrets || elasticsearch(blueprint, role).is_some();
    let strategy = rollout::strategy(blueprint, role, &workload.pod, has_credentials)?;
    Ok(Deployment {
        role,
        child: workload.child(json!({ "replicas": replicas, "strategy": strategy }))?,
        configuration: jaeger_2
            .as_ref()
            .map(|file| file.config_map(blueprint))
            .transpose()?,
        without_equivalent: jaeger_2
            .map(|file| file.without_equivalent().clone())
            .unwrap_or_default(),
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
            let last = blueprint
                .live(&workload::deployment_head(blueprint, role))?
                .applied_replicas;
            Ok(last.filter(|count| *count > 1))
        }
    }
}

/// Jaeger 1's flags, and the generated volumes that precede those of other containers.
fn settings(blueprint: &Blueprint<'_>, role: Role) -> (Vec<String>, Vec<Mount>) {
    let spec = blueprint.spec;
    let own = &spec.server(role).options;
    let storage = spec
        .storage
        .options
        .of_backend(&spec.backend(role).option_prefixes());
    let mut flags: Vec<String> = own.flags().chain(storage.flags()).collect();
    let mut mounts = Vec::new();

    let collects = role == spec.acting(Role::Collector);
    let ui = ConfigFile::ui(blueprint).filter(|_| role == spec.acting(Role::Query));
    let sampling = ConfigFile::sampling(spec).filter(|_| collects);
    for file in ui.iter().chain(&sampling) {
        flags.push(file.flag());
        mounts.push(file.mount(blueprint));
    }
    if let Some((mount, tls)) = trust::collector_tls(blueprint, own).filter(|_| collects) {
        flags.extend(tls);
        mounts.push(mount);
    }
    mounts.extend(Bundle::Trusted.mount(blueprint));
    mounts.extend(
        Bundle::Service
            .mount(blueprint)
            .filter(|_| role == Role::AllInOne),
    );
    mounts.extend(backend::plugin_mount(spec));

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
    mut mounts: Vec<Mount>,
    jaeger_2: Option<&Configuration>,
) -> Result<Workload, Halt> {
    let spec = blueprint.spec;
    let mut common = blueprint.merged(&spec.server(role).common);
    if role != Role::AllInOne {
        common.image_pull_secrets = spec.common.alone().image_pull_secrets;
    }
    mounts.extend(jaeger_2.map(|file| file.mount(blueprint)));
    volumes::add(blueprint, role.field(), &mut common, mounts)?;

    let process = Process::of(blueprint, role);
    let container = pod::container(&common, process.container, process.image);
    let (container, metrics_port) = if let Some(file) = jaeger_2 {
        (file.convert(blueprint, container), v2::METRICS_PORT)
    } else {
        ports::check_distinct(&process.ports, role.field())?;
        let container = Container {
            args: Some(flags),
            env: Some(process.env.into_vars()),
            ports: Some(process.ports.into_iter().map(Port::of_container).collect()),
            ..container
        };
        (
            workload::probed(container, process.admin),
            process.admin.number,
        )
    };

    let mut head = workload::deployment_head(blueprint, role);
    head.annotations = match role {
        Role::Ingester => StringMap::new(),
        _ => workload::annotations(metrics_port),
    };
    if has_sidecar(blueprint, role) {
        head.annotations
            .insert(agent::INJECT_ANNOTATION.into(), blueprint.name.into());
    }
    let mut workload = Workload::new(blueprint, head, &common, container, metrics_port)?;
    workload.pod.init_containers = backend::plugin_installer(spec, &common).map(|init| vec![init]);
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
    if role == spec.acting(Role::Query) {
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
        let certificates = cluster.mount(blueprint, Client::Jaeger);
        volumes::add(blueprint, role.field(), &mut common, [certificates])?;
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
    let spec = blueprint.spec;
    let reloads = spec
        .server(role)
        .options
        .has("sampling.strategies-reload-interval");
    let file =
        ConfigFile::sampling(spec).filter(|_| role == spec.acting(Role::Collector) && !reloads)?;
    Some(digests::of(&file.content))
}
