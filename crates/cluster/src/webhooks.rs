//! Finds the admission webhooks that another operator has registered.

use fleetward_model::{ApiError, ObjectRef};
use serde::Deserialize;

use crate::{ApiServer, resources::WEBHOOK_CONFIGURATIONS};

/// One admission webhook.
#[derive(Debug)]
pub struct Webhook {
    /// The configuration that holds it.
    pub configuration: ObjectRef,
    /// Its own name.
    pub name: String,
    /// Whether the writes that it sees are refused while it is down.
    pub fails_closed: bool,
    /// Whether a rule names the group. If not, it is only named after it.
    pub has_rule: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    webhooks: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: String,
    failure_policy: String,
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
}

/// The webhooks that name the API group `group` in a rule, or are named after it. That leaves out
/// policy engines, which match every group.
pub async fn of_group(api: &ApiServer, group: &str) -> Result<Vec<Webhook>, ApiError> {
    let has_rule = |entry: &Entry| {
        (entry.rules.iter().flat_map(|rule| &rule.api_groups)).any(|named| named == group)
    };
    let concerns_group = |entry: &Entry| entry.name.ends_with(group) || has_rule(entry);
    let mut found = Vec::new();
    for resource in WEBHOOK_CONFIGURATIONS {
        for object in api.list(&resource, None, "").await? {
            let configuration: Configuration = object.decode().unwrap_or_default();
            let entries = configuration.webhooks.into_iter().filter(concerns_group);
            found.extend(entries.map(|entry| Webhook {
                configuration: resource.kind.clone().object(None, object.name()),
                has_rule: has_rule(&entry),
                name: entry.name,
                fails_closed: entry.failure_policy != "Ignore",
            }));
        }
    }
    Ok(found)
}
