//! Tells Fleetward's CRDs from other people's, and from those of other releases.

use semver::Version;
use serde_json::Value;

use crate::{GroupKind, Object, Resource, digest, managed_fields};

/// `CustomResourceDefinition`s.
pub const CRDS: Resource = Resource::cluster_scoped(
    GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition"),
    "v1",
    "customresourcedefinitions",
);

/// On a CRD that Fleetward installed: `v1:` and the digest of its manifest.
const INSTALLED: &str = "fleetward.io/installed";

/// Beside [`INSTALLED`]: `v1:` and the release that the manifest is from.
const INSTALLED_BY: &str = "fleetward.io/installed-by";
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The kind that `manifest` defines and whether that has namespaces, if it is a CRD's.
pub fn defined_by(manifest: &Value) -> Option<(GroupKind, bool)> {
    let own =
        GroupKind::from_api_version(manifest["apiVersion"].as_str()?, manifest["kind"].as_str()?);
    let spec = &manifest["spec"];
    let kind = GroupKind::named(spec["group"].as_str()?, spec["names"]["kind"].as_str()?);
    (own == CRDS.kind).then(|| (kind, spec["scope"] != "Cluster"))
}

/// Whether `crd` is as Fleetward installed it. If not, another controller may be serving its instances.
///
/// An operator that applies its own CRD over ours leaves the annotation there. But the list of
/// versions is atomic, so it passes as a whole to a manager that did not write the annotation.
pub fn is_ours(crd: &Object) -> bool {
    if crd.annotation(INSTALLED).is_none() {
        return false;
    }
    let stamp = ["f:metadata", "f:annotations", &format!("f:{INSTALLED}")];
    let mut authors = managed_fields::of(crd);
    authors.retain(|entry| entry.has(&["f:spec", "f:versions"]));
    authors.is_empty() || authors.iter().any(|it| it.is_ours() || it.has(&stamp))
}

/// Whether `crd` is from a later release than `release`. One that names none is from the first.
fn is_newer(crd: &Object, release: &str) -> bool {
    let ours = Version::parse(release).expect("Cargo takes only semantic versions");
    crd.annotation(INSTALLED_BY).is_some_and(|stamp| {
        let theirs = stamp.strip_prefix("v1:").map(Version::parse);
        theirs.is_none_or(|theirs| theirs.is_ok_and(|it| it.cmp_precedence(&ours).is_gt()))
    })
}

/// `crd` with the marks that say which manifest Fleetward installed.
pub fn as_installed(crd: &Value) -> Value {
    let mut marked = crd.clone();
    let annotations = &mut marked["metadata"]["annotations"];
    annotations[INSTALLED] = format!("v1:{}", digest(crd.to_string())).into();
    annotations[INSTALLED_BY] = format!("v1:{RELEASE}").into();
    marked
}

/// Whether `wanted`, which is [`as_installed`], is to replace `live`: an earlier release installed
/// that. A later release's is left alone, and so is someone else's.
pub fn is_outdated(live: &Object, wanted: &Value) -> bool {
    let stamp = wanted["metadata"]["annotations"][INSTALLED].as_str();
    live.annotation(INSTALLED) != stamp && is_ours(live) && !is_newer(live, RELEASE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn releases_are_ordered_by_their_numbers() {
        for (stamp, is_later) in [
            (None, false),
            (Some("v1:0.9.7"), false),
            (Some("v1:0.10.0"), false),
            (Some("v1:0.10.0-rc.1"), false),
            (Some("v1:0.10.0+build"), false),
            (Some("v1:0.10.1-rc.1"), true),
            (Some("v1:1.0.0"), true),
            (Some("v2:a format to come"), true),
        ] {
            let annotations = stamp.map(|stamp| json!({ INSTALLED_BY: stamp }));
            let crd = Object::try_from(&json!({ "metadata": { "annotations": annotations } }));
            assert_eq!(is_newer(&crd.unwrap(), "0.10.0"), is_later, "{stamp:?}");
        }
    }
}
