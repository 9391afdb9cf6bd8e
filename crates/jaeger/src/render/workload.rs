//! What Deployments and the DaemonSet share: a selector, probes and a pod template.

use fleetward_driver::{Child, Halt};
use k8s_openapi::{
    api::core::v1::{Container, HTTPGetAction, PodSpec, Probe, Volume},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::{Value, json};

use super::{
    Blueprint,
    manifest::{Head, string_map},
    pod,
};
use crate::{
    StringMap,
    ports::Port,
    spec::{Common, first_of_each, per_key},
};

/// A Deployment or DaemonSet in the making.
pub struct Workload {
    pub head: Head,
    /// The first container is Jaeger's.
    pub pod: PodSpec,
    pub pod_annotations: StringMap,
    pod_labels: StringMap,
    selector: StringMap,
}

impl Workload {
    /// A workload that runs `container`, which serves its metrics on `metrics_port`.
    pub fn new(
        blueprint: &Blueprint<'_>,
        mut head: Head,
        common: &Common,
        mut container: Container,
        metrics_port: u16,
    ) -> Result<Self, Halt> {
        let selector = selector(blueprint, &head)?;
        head.labels.extend(common.labels.clone());
        // The selector outranks the user's labels, or the workload would not find its own pods.
        let pod_labels = per_key(&selector, &head.labels);

        let mut pod_annotations = annotations(metrics_port);
        pod_annotations.insert("sidecar.istio.io/inject".into(), "false".into());
        pod_annotations.extend(head.annotations.clone());
        pod_annotations.extend(common.annotations.clone());

        container.liveness_probe = common.liveness_probe.clone().or(container.liveness_probe);
        let pod = PodSpec {
            enable_service_links: Some(false),
            ..pod::spec(common, container)
        };
        Ok(Self {
            head,
            pod,
            pod_annotations,
            pod_labels,
            selector,
        })
    }

    /// Adds those of `volumes` whose names the pod does not have yet.
    pub fn add_volumes(&mut self, volumes: impl IntoIterator<Item = Volume>) {
        let all = self.pod.volumes.get_or_insert_default();
        all.extend(volumes);
        *all = first_of_each(&*all, |volume| &volume.name);
    }

    /// Completes the workload. `spec` holds the fields that only its kind has.
    pub fn child(self, mut spec: Value) -> Result<Child, Halt> {
        spec["selector"] = json!({ "matchLabels": self.selector });
        spec["template"] = json!({
            "metadata": { "labels": self.pod_labels, "annotations": self.pod_annotations },
            "spec": self.pod,
        });
        Ok(self.head.child(json!({ "spec": spec }))?)
    }
}

/// The labels that select the pods of the workload that `head` starts. A selector cannot change,
/// so a live workload keeps its own, and a new one gets the base labels and none of the user's.
pub fn selector(blueprint: &Blueprint<'_>, head: &Head) -> Result<StringMap, Halt> {
    let live = blueprint.live(head)?.selector;
    Ok(live.unwrap_or_else(|| head.labels.clone()))
}

/// The annotations that a Deployment shares with its pods.
pub fn annotations(metrics_port: u16) -> StringMap {
    string_map([
        ("prometheus.io/scrape", "true"),
        ("prometheus.io/port", &metrics_port.to_string()),
        ("linkerd.io/inject", "disabled"),
    ])
}

/// `container` with probes that ask `port` for `path` at the standard times.
pub fn probed(container: Container, port: Port, path: &str) -> Container {
    let request = HTTPGetAction {
        path: Some(path.into()),
        port: IntOrString::Int(port.number.into()),
        ..HTTPGetAction::default()
    };
    let readiness = Probe {
        http_get: Some(request),
        initial_delay_seconds: Some(1),
        ..Probe::default()
    };
    let liveness = Probe {
        initial_delay_seconds: Some(5),
        period_seconds: Some(15),
        failure_threshold: Some(5),
        ..readiness.clone()
    };
    Container {
        liveness_probe: Some(liveness),
        readiness_probe: Some(readiness),
        ..container
    }
}
