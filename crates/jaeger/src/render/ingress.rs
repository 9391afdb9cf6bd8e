//! The Ingress that exposes the UI.

use std::cmp::Reverse;

use fleetward_driver::{Child, Halt, Invalid, Query};
use serde_json::{Value, json};

use super::{Blueprint, manifest::Head, openshift::login, services};
use crate::{
    kinds, ports,
    spec::{MAX_EXPANDED_BYTES, Role},
};

const PATH_TYPES: [&str; 3] = ["ImplementationSpecific", "Prefix", "Exact"];

/// The Ingress, unless the spec turns it off, a Route takes its place, or it would lack its login.
pub fn render(blueprint: &Blueprint<'_>) -> Result<Option<Child>, Halt> {
    let block = &blueprint.spec.ingress;
    if !block.is_enabled() || blueprint.on_openshift || login::is_unavailable(blueprint) {
        return Ok(None);
    }
    let name = blueprint.suffixed("query");
    let head = blueprint.head(kinds::INGRESS, &name, "query-ingress");
    let head = head.decorated(&blueprint.merged(&block.common));

    let mut spec = routes(blueprint)?;
    spec["ingressClassName"] = json!(class(blueprint, &head)?);
    spec["tls"] = match block.secret_name.get() {
        Some(secret) if block.tls.is_empty() => json!([{ "secretName": secret }]),
        _ => json!(block.tls),
    };
    Ok(Some(head.child(json!({ "spec": spec }))?))
}

fn routes(blueprint: &Blueprint<'_>) -> Result<Value, Invalid> {
    let (spec, block) = (blueprint.spec, &blueprint.spec.ingress);
    let port = json!({ "number": ports::QUERY_HTTP.number });
    let backend = json!({ "service": { "name": services::query_name(blueprint), "port": port } });
    let query = spec.server(spec.acting(Role::Query));
    let base_path = query.options.get("query.base-path");
    if block.hosts.is_empty() && base_path.is_none() {
        return Ok(json!({ "defaultBackend": backend }));
    }

    if block.hosts.len() * base_path.map_or(0, str::len) > MAX_EXPANDED_BYTES {
        let problem = format!(
            "each repeats query.base-path, which passes the limit of {} MiB: use fewer hosts, or a \
             shorter path",
            MAX_EXPANDED_BYTES >> 20
        );
        return Err(Invalid::new("spec.ingress.hosts", problem));
    }
    let path_type = block
        .path_type
        .one_of("spec.ingress.pathType", &PATH_TYPES)?;
    // Kubernetes lets only the default type go without a path.
    let path = base_path.or((path_type != PATH_TYPES[0]).then_some("/"));
    let http = json!({ "paths": [{ "path": path, "pathType": path_type, "backend": backend }] });
    if block.hosts.is_empty() {
        return Ok(json!({ "rules": [{ "http": http }] }));
    }
    let rule = |host| json!({ "host": host, "http": http });
    Ok(json!({ "rules": block.hosts.iter().map(rule).collect::<Value>() }))
}

/// The spec's class, or else the cluster's default: the newest of several, as Kubernetes picks it.
fn class<'a>(blueprint: &Blueprint<'a>, head: &Head) -> Result<Option<&'a str>, Halt> {
    let given = blueprint.spec.ingress.class_name.get();
    // Kubernetes refuses an Ingress whose class contradicts this older way to name one.
    if given.is_some() || head.annotations.contains_key("kubernetes.io/ingress.class") {
        return Ok(given);
    }
    let classes = blueprint.context.inputs(Query {
        kind: kinds::INGRESS_CLASS.kind,
        namespace: None,
        name: None,
    })?;
    let default = classes
        .iter()
        .filter(|class| {
            class.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true")
        })
        .map(|class| (Reverse(&class.metadata.creation_timestamp), class.name()))
        .min();
    Ok(default.map(|(_, name)| name))
}
