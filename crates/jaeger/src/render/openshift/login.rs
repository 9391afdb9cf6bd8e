//! Whether the UI is behind OpenShift's login, which its Service and its Route must know too.

use crate::{names, render::Blueprint};

pub fn is_wanted(blueprint: &Blueprint<'_>) -> bool {
    blueprint.on_openshift && blueprint.spec.ingress.security.get() != Some("none")
}

/// Whether the spec asks for a login that this cluster cannot give. The UI then stays inside it.
pub fn is_unavailable(blueprint: &Blueprint<'_>) -> bool {
    !blueprint.on_openshift && blueprint.spec.ingress.asks_for_login()
}

/// The Secret that OpenShift makes when the query Service asks for it.
pub fn certificate_name(blueprint: &Blueprint<'_>) -> String {
    names::dns_label(blueprint.name, "ui-oauth-proxy-tls")
}
