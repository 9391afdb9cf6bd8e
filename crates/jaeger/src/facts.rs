//! The little that rendering needs to know of a live child.

use fleetward_driver::{Context, FIELD_MANAGER, GroupKind, Halt, ObjectRef, Observed};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    StringMap,
    json::{items, named},
    kinds, names,
    render::digests::{self, SECRET_DIGEST},
};

/// What is kept of a live child. It can hold secrets, hence no `Debug`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// The labels by which a Service or workload selects pods.
    pub selector: Option<StringMap>,
    /// A Deployment's replica count, while it is the one that Fleetward applied.
    pub applied_replicas: Option<i32>,
    /// Whether a Service asks OpenShift for the oauth-proxy's certificate.
    pub requests_certificate: bool,
    /// The digest of the Secrets that a workload's pods started with.
    pub secret_digest: Option<String>,
    /// What a workload's oauth-proxy signs cookies with.
    pub cookie_secret: Option<String>,
    /// The Secret with which a workload reaches a provisioned Elasticsearch.
    pub elasticsearch_secret: Option<String>,
    /// The images of a workload's or a CronJob's containers, by container.
    pub images: StringMap,
    /// The digest of what a Job was told to do.
    pub task_digest: Option<String>,
    /// A Route's host, which OpenShift may have chosen.
    pub host: Option<String>,
    /// A Secret's entries, in base64.
    pub data: Option<StringMap>,
}

impl Facts {
    /// The facts of `child`, in the form that the engine keeps.
    pub fn extract(kind: &GroupKind, child: &Value) -> Value {
        let spec = &child["spec"];
        let mut facts = if *kind == kinds::SERVICE.kind {
            let request = &child["metadata"]["annotations"][names::CERTIFICATE_REQUEST];
            json!({ "selector": spec["selector"], "requests_certificate": request.is_string() })
        } else if [kinds::DEPLOYMENT.kind, kinds::DAEMON_SET.kind].contains(kind) {
            let pod = &spec["template"]["spec"];
            let mut flags = items(&named(&pod["containers"], names::PROXY_CONTAINER)["args"]);
            json!({
                "selector": spec["selector"]["matchLabels"],
                "applied_replicas": applied_replicas(child),
                "secret_digest": spec["template"]["metadata"]["annotations"][SECRET_DIGEST],
                "cookie_secret": flags.find_map(|flag| flag.as_str()?.strip_prefix(names::COOKIE_FLAG)),
                "elasticsearch_secret": named(&pod["volumes"], names::CERTIFICATE_VOLUME)["secret"]["secretName"],
                "images": Self::images(child),
            })
        } else if *kind == kinds::CRON_JOB.kind {
            json!({ "images": Self::images(child) })
        } else if *kind == kinds::JOB.kind {
            json!({ "task_digest": digests::of_task(child) })
        } else if *kind == kinds::ROUTE.kind {
            let hosts = [&spec["host"], &child["status"]["ingress"][0]["host"]];
            json!({ "host": hosts.into_iter().filter_map(Value::as_str).find(|host| !host.is_empty()) })
        } else if *kind == kinds::SECRET.kind {
            json!({ "data": child["data"] })
        } else {
            Value::Null
        };
        if let Value::Object(facts) = &mut facts {
            facts.retain(|_, fact| !fact.is_null());
        }
        facts
    }

    /// The images of a workload's or a CronJob's containers, by container.
    pub fn images(child: &Value) -> StringMap {
        let job = child.pointer("/spec/jobTemplate");
        let pod = &job.unwrap_or(child)["spec"]["template"]["spec"];
        let entry = |container: &Value| {
            let [name, image] = ["name", "image"].map(|field| container[field].as_str());
            Some((name?.to_owned(), image?.to_owned()))
        };
        items(&pod["containers"]).filter_map(entry).collect()
    }

    /// The facts of one of the instance's children. They are empty if it does not exist.
    pub fn of(context: &Context<'_>, child: &ObjectRef) -> Result<Self, Halt> {
        let facts = context.child(child)?.and_then(Observed::facts);
        Ok(facts.unwrap_or_default())
    }
}

/// Whoever scales a Deployment takes that field from us.
fn applied_replicas(deployment: &Value) -> Option<&Value> {
    let is_ours = items(&deployment["metadata"]["managedFields"]).any(|entry| {
        entry["manager"] == FIELD_MANAGER && entry["fieldsV1"]["f:spec"]["f:replicas"].is_object()
    });
    is_ours.then(|| &deployment["spec"]["replicas"])
}
