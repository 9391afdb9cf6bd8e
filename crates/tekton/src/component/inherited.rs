//! What a component keeps of the operator's sets, so that taking it over restarts and stops no pod.

use std::collections::BTreeMap;

use fleetward_driver::{Context, Halt, adoption::drop_nulls, digest, to_json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    parent::sets::Existing,
    render::{Rendered, is_workload, name_of},
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inherited {
    /// Where the operator had installed it.
    namespace: String,
    /// The operator's pod templates, each by the digest of ours that it stands in for.
    templates: BTreeMap<String, Value>,
    /// The operator's own webhook, which gives runs' pods a proxy, with its `NetworkPolicies`.
    proxy_webhook: Vec<Value>,
    /// The operator was from before `NetworkPolicies`. Ours could cut off what works.
    pub lacks_policies: bool,
}

fn key(workload: &Value) -> String {
    digest(format!(
        "{} {} {}",
        workload["kind"],
        name_of(workload),
        to_json(&workload["spec"]["template"])
    ))
}

impl Inherited {
    /// From what `sets` list. `renders` are ours for the same release, and for each way in which the spec
    /// is written.
    pub fn read(
        context: &Context<'_>,
        sets: &Existing<'_>,
        renders: &[Rendered],
        namespace: &str,
    ) -> Result<Self, Halt> {
        let mut listed = BTreeMap::new();
        for name in sets.names() {
            let mut set =
                (context.read(name)?.and_then(|it| it.decode::<Value>().ok())).unwrap_or_default();
            let Some(Value::Array(manifests)) = set.pointer_mut("/spec/manifests").map(Value::take)
            else {
                continue;
            };
            listed.extend(manifests.into_iter().map(|it| (identity(&it), it)));
        }
        let ours = || {
            renders
                .iter()
                .flat_map(|it| it.objects.iter().chain(&it.policies))
        };
        let lacks_policies = ours().any(is_policy) && !listed.values().any(is_policy);
        let kept = |it| {
            Some((
                key(it),
                listed.get(&identity(it))?["spec"]["template"].clone(),
            ))
        };
        let templates = ours()
            .filter(|it| is_workload(it))
            .filter_map(kept)
            .collect();
        for object in ours() {
            listed.remove(&identity(object));
        }
        let is_proxys = |it: &Value| {
            name_of(it).contains("proxy") || name_of(it).ends_with(".operator.tekton.dev")
        };
        let mut proxy_webhook: Vec<_> = listed.into_values().filter(is_proxys).collect();
        proxy_webhook.iter_mut().for_each(drop_nulls);
        Ok(Self {
            namespace: namespace.into(),
            templates,
            proxy_webhook,
            lacks_policies,
        })
    }

    pub fn has_proxy_webhook(&self, namespace: &str) -> bool {
        !self.proxy_webhook.is_empty() && self.namespace == namespace
    }

    /// Puts it into `rendered`. A template stays until an edit would have restarted its pods anyway.
    pub fn restore(&self, rendered: &mut Rendered, namespace: &str, has_policies: bool) {
        for workload in rendered.objects.iter_mut().filter(|it| is_workload(it)) {
            if let Some(template) = self.templates.get(&key(workload)) {
                workload["spec"]["template"] = template.clone();
            }
        }
        for object in self
            .proxy_webhook
            .iter()
            .filter(|_| self.namespace == namespace)
        {
            let list = if is_policy(object) {
                &mut rendered.policies
            } else {
                &mut rendered.objects
            };
            if (has_policies || !is_policy(object))
                && list.iter().all(|it| identity(it) != identity(object))
            {
                list.push(object.clone());
            }
        }
    }
}

fn is_policy(object: &Value) -> bool {
    object["kind"] == "NetworkPolicy"
}

/// A component's objects are all in one namespace.
fn identity(object: &Value) -> String {
    format!("{} {}", object["kind"], name_of(object))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn format_1_opens_whole_and_finds_its_templates() {
        let workload = json!({ "kind": "Deployment", "metadata": { "name": "a" }, "spec": { "template": { "spec": {} } } });
        let stored = json!({
            "namespace": "ci", "templates": { "3f6f7b5d756ce45fb59684992b50d6fe": { "spec": { "hostname": "kept" } } },
            "proxyWebhook": [{ "kind": "Service" }], "lacksPolicies": true,
        });
        let inherited = Inherited::deserialize(&stored).unwrap();
        assert_eq!(json!(inherited), stored);
        assert_eq!(inherited.templates.keys().next(), Some(&key(&workload)));
    }
}
