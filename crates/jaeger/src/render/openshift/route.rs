//! The Route that exposes the UI in place of an Ingress, and the console's link to it.

use fleetward_driver::{Child, Halt, Invalid};
use serde_json::json;

use crate::{
    kinds, names,
    render::{Blueprint, openshift::login, services},
    spec::Text,
};

/// The Route and the link, unless the spec turns ingress off.
pub fn render(blueprint: &Blueprint<'_>) -> Result<Vec<Child>, Halt> {
    let block = &blueprint.spec.ingress;
    if !blueprint.on_openshift || !block.is_enabled() {
        return Ok(Vec::new());
    }
    let mut head = blueprint.head(kinds::ROUTE, blueprint.name, "query-route");
    head.name = name(blueprint);
    head.annotations.clone_from(&block.common.annotations);
    let given = block.hosts.first().and_then(Text::cloned);
    let host = given.clone().or(blueprint.live(&head)?.host);
    let termination = if login::is_wanted(blueprint) {
        "reencrypt"
    } else {
        "edge"
    };
    let mut children = vec![head.child(json!({ "spec": {
        "host": given,
        "to": { "kind": "Service", "name": services::query_name(blueprint) },
        "port": { "targetPort": services::ui_port_name(blueprint) },
        "tls": { "termination": termination },
    } }))?];

    // OpenShift can be installed without its console.
    if let Some(host) = host
        && kinds::is_served(blueprint.context, &kinds::CONSOLE_LINK)?
    {
        // The Jaeger works without it, so a tenant that may not have it is not refused.
        let link = Some(console_link(blueprint, &host)?);
        children.extend(link.filter(|link| blueprint.context.may_touch(link.reference())));
    }
    Ok(children)
}

/// The Route's name. OpenShift joins it to the namespace in one label of the default host.
pub fn name(blueprint: &Blueprint<'_>) -> String {
    let room = (names::MAX_LABEL - 1).saturating_sub(blueprint.namespace.len());
    names::to_dns(match room {
        0 => blueprint.name,
        room => names::cut(blueprint.name, room),
    })
}

fn console_link(blueprint: &Blueprint<'_>, host: &str) -> Result<Child, Invalid> {
    let (name, namespace) = (blueprint.name, blueprint.namespace);
    let link = format!("jaeger-{namespace}-{name}");
    let mut head = blueprint.head(kinds::CONSOLE_LINK, &link, "");
    head.labels.remove("app.kubernetes.io/component");
    head.child(json!({ "spec": {
        "location": "NamespaceDashboard",
        "namespaceDashboard": { "namespaces": [namespace] },
        "text": format!("Jaeger [{name}]"),
        "href": format!("https://{host}"),
    } }))
}
