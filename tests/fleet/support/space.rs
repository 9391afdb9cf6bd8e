//! What a user does in one namespace, with objects as JSON.

use kube::{
    Api,
    api::{
        ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams,
        TypeMeta,
    },
};
use serde_json::{Value, json};

use super::{Member, eventually, jaeger, until};

/// A kind's API group, with its version unless that is `v1`, and whether it is namespaced.
fn describe(kind: &str) -> (&'static str, bool) {
    match kind {
        "ConfigMap"
        | "Event"
        | "PersistentVolumeClaim"
        | "Pod"
        | "ResourceQuota"
        | "Secret"
        | "Service"
        | "ServiceAccount" => ("", true),
        "Namespace" | "PersistentVolume" => ("", false),
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => ("apps", true),
        "CronJob" | "Job" => ("batch", true),
        "HorizontalPodAutoscaler" => ("autoscaling", true),
        "Ingress" | "NetworkPolicy" => ("networking.k8s.io", true),
        "IngressClass" => ("networking.k8s.io", false),
        "Lease" => ("coordination.k8s.io", true),
        "Role" | "RoleBinding" => ("rbac.authorization.k8s.io", true),
        "ClusterRole" | "ClusterRoleBinding" => ("rbac.authorization.k8s.io", false),
        "CustomResourceDefinition" => ("apiextensions.k8s.io", false),
        "ValidatingAdmissionPolicy"
        | "ValidatingAdmissionPolicyBinding"
        | "ValidatingWebhookConfiguration" => ("admissionregistration.k8s.io", false),
        "Cluster" => ("cluster.x-k8s.io/v1beta2", true),
        "Jaeger" => ("jaegertracing.io", true),
        "ChartRelease" | "FleetRollout" | "ManifestSet" => ("fleetward.io/v1alpha1", true),
        "PodDisruptionBudget" => ("policy/v1", true),
        "Instance" | "Operator" | "OperatorVersion" => ("kudo.dev/v1beta1", true),
        "TektonChain" | "TektonConfig" | "TektonInstallerSet" | "TektonPipeline"
        | "TektonResult" => ("operator.tekton.dev/v1alpha1", false),
        "Elasticsearch" => ("logging.openshift.io", true),
        "Kafka" | "KafkaNodePool" | "KafkaUser" => ("kafka.strimzi.io/v1beta2", true),
        "Route" => ("route.openshift.io", true),
        "ConsoleLink" => ("console.openshift.io", false),
        "Bundle" => ("example.test", false),
        "Cog" | "Flange" | "Gizmo" | "Sprocket" | "Widget" => ("example.test", true),
        other => panic!("add the kind {other} here"),
    }
}

/// One namespace of one cluster, as its administrator.
#[derive(Clone)]
pub struct Space {
    /// The cluster's name in the fleet.
    pub cluster: String,
    pub namespace: String,
    client: kube::Client,
}

impl Space {
    pub(super) fn existing(member: &Member, namespace: &str) -> Self {
        Self {
            cluster: member.name.clone(),
            namespace: namespace.into(),
            client: member.client(),
        }
    }

    pub(super) async fn create(member: &Member, namespace: &str) -> Self {
        let space = Self::existing(member, namespace);
        space.apply(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } })).await;
        space
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        self.api_in(kind, describe(kind).1.then_some(&self.namespace))
    }

    /// The API of the manifest's kind, in the version that it is written in.
    pub fn api_for(&self, manifest: &Value) -> Api<DynamicObject> {
        let types: TypeMeta = serde_json::from_value(manifest.clone()).unwrap();
        let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(&types).unwrap());
        if describe(&types.kind).1 {
            Api::namespaced_with(self.client.clone(), &self.namespace, &resource)
        } else {
            Api::all_with(self.client.clone(), &resource)
        }
    }

    pub(super) fn api_in(&self, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
        let (group, _) = describe(kind);
        let (group, version) = group.split_once('/').unwrap_or((group, "v1"));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        }
    }

    /// Applies `manifest`, as soon as its kind is served.
    pub async fn apply(&self, manifest: Value) -> Value {
        let (kind, name) = (
            manifest["kind"].as_str().unwrap(),
            manifest["metadata"]["name"].as_str().unwrap(),
        );
        let (api, params) = (self.api(kind), PatchParams::apply("tests").force());
        let applied = eventually("the kind is served", async || {
            match api.patch(name, &params, &Patch::Apply(&manifest)).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 405) => Err(status),
                other => Ok(other.unwrap()),
            }
        });
        json!(applied.await)
    }

    /// Applies a Jaeger with this spec.
    pub async fn jaeger(&self, name: &str, spec: &Value) -> Value {
        self.apply(jaeger(name, spec)).await
    }

    /// Changes an object with a merge patch, as `kubectl edit` would.
    pub async fn edit(&self, kind: &str, name: &str, patch: &Value) -> Value {
        json!(
            self.api(kind)
                .patch(name, &PatchParams::default(), &Patch::Merge(patch))
                .await
                .unwrap()
        )
    }

    pub async fn get(&self, kind: &str, name: &str) -> Option<Value> {
        match self.api(kind).get(name).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            other => Some(json!(other.unwrap())),
        }
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.api(kind)
            .list(&ListParams::default())
            .await
            .unwrap()
            .iter()
            .map(|object| json!(object))
            .collect()
    }

    /// Deletes an object, if it exists.
    pub async fn delete(&self, kind: &str, name: &str) {
        match self
            .api(kind)
            .delete(name, &DeleteParams::background())
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            other => drop(other.unwrap()),
        }
    }

    /// Waits until the object exists and passes `test`.
    pub async fn until(&self, kind: &str, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{kind} {}/{name} is as expected", self.namespace);
        until(
            &what,
            async || self.get(kind, name).await,
            |object| object.as_ref().is_some_and(&test),
        )
        .await
        .unwrap()
    }

    pub async fn until_gone(&self, kind: &str, name: &str) {
        until(
            &format!("{kind} {name} is gone"),
            async || self.get(kind, name).await,
            Option::is_none,
        )
        .await;
    }

    /// Deletes a child, and waits until it has been made again.
    pub async fn delete_and_await_repair(&self, kind: &str, name: &str) -> Value {
        let before = self.until(kind, name, |_| true).await;
        self.delete(kind, name).await;
        self.until(kind, name, |after| {
            after["metadata"]["uid"] != before["metadata"]["uid"]
        })
        .await
    }

    /// [`until_condition`](Self::until_condition) for a Jaeger.
    pub async fn until_reason(&self, name: &str, reason: &str) -> String {
        self.until_condition("Jaeger", name, reason).await
    }

    /// Waits until an object's `Ready` condition describes its current spec with `reason`. Returns
    /// the condition's message.
    pub async fn until_condition(&self, kind: &str, name: &str, reason: &str) -> String {
        let message = |object: &Value| {
            let mut conditions = object["status"]["conditions"].as_array()?.iter();
            let ready = conditions.find(|it| it["type"] == "Ready" && it["reason"] == reason)?;
            let is_current =
                object["status"]["observedGeneration"] == object["metadata"]["generation"];
            ready["message"]
                .as_str()
                .filter(|_| is_current)
                .map(String::from)
        };
        message(&self.until(kind, name, |it| message(it).is_some()).await).unwrap()
    }

    /// Waits until a Jaeger is ready with its current spec.
    pub async fn until_ready(&self, name: &str) {
        self.until_reason(name, "Ready").await;
    }
}
