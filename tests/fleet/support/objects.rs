//! Small objects for sets and rollouts to list. None has a namespace.

use serde_json::{Value, json};

pub fn config_map(name: &str, data: &Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": data })
}

pub fn secret(name: &str, data: &Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "stringData": data })
}

pub fn namespace(name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } })
}

/// Its pods crash if `args` has `--simulate-crash`.
pub fn deployment(name: &str, tag: &str, args: &[&str]) -> Value {
    let container =
        json!({ "name": "main", "image": format!("example.test/app:{tag}"), "args": args });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": name },
        "spec": {
            "replicas": 1,
            "selector": { "matchLabels": { "app": name } },
            "template": { "metadata": { "labels": { "app": name } }, "spec": { "containers": [container] } },
        },
    })
}

/// A `ManifestSet` or a `FleetRollout`.
pub fn declared(kind: &str, name: &str, spec: &Value) -> Value {
    json!({ "apiVersion": "fleetward.io/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec })
}

/// A file with one document for each of `objects`.
pub fn documents(objects: &[Value]) -> String {
    serde_saphyr::to_string_multiple(objects).unwrap()
}

/// A `.tar.gz` of `files`, by path.
pub fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        tar.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    fleetward_model::gzip::compress(&tar.into_inner().unwrap())
}
