//! Tells which version an instance really runs, from its live workloads.

use std::collections::BTreeSet;

use fleetward_model::GroupKind;
use internment::ArcIntern;
use serde_json::Value;

use crate::health;

const VERSIONS_NAMED: usize = 3;
const MAX_TAG_CHARS: usize = 40;
/// As much of a digest as people use.
const DIGEST_CHARS: usize = "sha256:".len() + 12;

/// What one workload's pods run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Running {
    /// All are from its template, whose first container has this tag, and one is available.
    Version(ArcIntern<str>),
    /// Its template does not tell.
    Unsettled,
}

impl Running {
    /// `None` for what is no workload, or wants no pod.
    pub fn of(kind: &GroupKind, object: &Value) -> Option<Self> {
        let [all, updated, available] = match (&*kind.group, &*kind.kind) {
            ("apps", "Deployment") => ["replicas", "updatedReplicas", "availableReplicas"],
            ("apps", "StatefulSet") => ["replicas", "updatedReplicas", "readyReplicas"],
            ("apps", "DaemonSet") => [
                "desiredNumberScheduled",
                "updatedNumberScheduled",
                "numberAvailable",
            ],
            _ => return None,
        }
        .map(|field| health::count(object, field));
        let image = object["spec"]["template"]["spec"]["containers"][0]["image"].as_str()?;
        match health::is_observed(object) {
            true if all == 0 => None,
            true if updated >= all && available > 0 => Some(Self::Version(tag_of(image).into())),
            _ => Some(Self::Unsettled),
        }
    }
}

fn tag_of(image: &str) -> String {
    let (name, digest) = image
        .split_once('@')
        .map_or((image, None), |(name, it)| (name, Some(it)));
    let tag = name.rsplit('/').next().and_then(|it| it.split_once(':'));
    let (text, chars) = match (tag, digest) {
        (Some((_, tag)), _) => (tag, MAX_TAG_CHARS),
        (None, Some(digest)) => (digest, DIGEST_CHARS),
        (None, None) => ("latest", MAX_TAG_CHARS),
    };
    text.chars().take(chars).collect()
}

/// The versions that `workloads` run. `None` while one of them is unsettled.
pub(crate) fn version<'a>(workloads: impl Iterator<Item = &'a Running>) -> Option<String> {
    let tags = workloads.map(|running| match running {
        Running::Version(tag) => Some(&**tag),
        Running::Unsettled => None,
    });
    let tags: BTreeSet<&str> = tags.collect::<Option<_>>()?;
    let more = (tags.len() > VERSIONS_NAMED).then(|| format!("+{}", tags.len() - VERSIONS_NAMED));
    let named = tags.into_iter().take(VERSIONS_NAMED).chain(more.as_deref());
    Some(named.collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tag_is_told_from_a_port_and_from_a_digest() {
        for (image, tag) in [
            ("r.test:5000/a/b:1.2", "1.2"),
            ("r.test:5000/b", "latest"),
            ("b:v1@sha256:0123456789abcdef", "v1"),
            ("b@sha256:0123456789abcdef", "sha256:0123456789ab"),
        ] {
            assert_eq!(tag_of(image), tag);
        }
    }

    #[test]
    fn a_template_counts_only_once_the_earlier_pods_are_gone() {
        let running = |all: u8, updated: u8, available: u8| {
            let deployment = json!({
                "spec": { "template": { "spec": { "containers": [{ "image": "a:2" }] } } },
                "status": { "observedGeneration": 1, "replicas": all, "updatedReplicas": updated, "availableReplicas": available },
            });
            Running::of(&GroupKind::new("apps", "Deployment"), &deployment)
        };
        assert_eq!(running(3, 3, 1), Some(Running::Version("2".into())));
        assert_eq!(running(3, 1, 2), Some(Running::Unsettled));
        assert_eq!(running(1, 1, 0), Some(Running::Unsettled));
        assert_eq!(running(0, 0, 0), None);
    }
}
