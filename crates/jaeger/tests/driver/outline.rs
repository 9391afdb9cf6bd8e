//! Prints children compactly enough to review, without leaving anything out but random secrets.

use std::fmt::Write;

use fleetward_driver::Child;
use serde_json::{Map, Value};

const WIDTH: usize = 130;

/// One block for each child.
pub fn outline(children: &[Child], instance: &str) -> String {
    let mut text = String::new();
    for child in children {
        let mut fields = child.manifest().as_object().unwrap().clone();
        let [version, _] = ["apiVersion", "kind"].map(|field| fields.remove(field).unwrap());
        let metadata = fields["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| !["name", "namespace"].contains(&field.as_str()));
        if child.reference().kind.kind == "Secret" {
            fields["data"] = fields["data"]
                .as_object()
                .unwrap()
                .keys()
                .cloned()
                .collect();
        }
        writeln!(text, "{} ({})", child.reference(), flow(&version)).unwrap();
        for (field, value) in fields {
            block(&mut text, 1, &field, &abridge(&field, value, instance));
        }
    }
    text
}

fn abridge(field: &str, value: Value, instance: &str) -> Value {
    match value {
        Value::Object(mut fields) => {
            fold_base_labels(&mut fields, instance);
            let abridged = |(field, value): (String, Value)| {
                let value = abridge(&field, value, instance);
                (field, value)
            };
            fields.into_iter().map(abridged).collect()
        }
        // Such items speak for themselves without their fields' names.
        Value::Array(items) if ["env", "ports"].contains(&field) => {
            let values = |item: &Value| {
                item.as_object()
                    .unwrap()
                    .values()
                    .map(flow)
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            items.iter().map(values).collect()
        }
        Value::Array(items) => items
            .into_iter()
            .map(|item| abridge(field, item, instance))
            .collect(),
        Value::String(flag) if flag.starts_with("--cookie-secret=") => "--cookie-secret=…".into(),
        Value::String(file) if field == "config.yaml" => serde_saphyr::from_str(&file).unwrap(),
        _ if field == "fleetward.io/certificate-digest" => "…".into(),
        value => value,
    }
}

/// Replaces the six base labels, where all are there, by the two that vary.
fn fold_base_labels(labels: &mut Map<String, Value>, instance: &str) {
    let constant = [
        ("app", "jaeger"),
        ("app.kubernetes.io/instance", instance),
        ("app.kubernetes.io/managed-by", "jaeger-operator"),
        ("app.kubernetes.io/part-of", "jaeger"),
    ];
    let varying = ["app.kubernetes.io/name", "app.kubernetes.io/component"];
    if constant
        .iter()
        .all(|(key, value)| labels.get(*key).is_some_and(|found| found == value))
        && varying.iter().all(|key| labels.contains_key(*key))
    {
        labels.retain(|key, _| constant.iter().all(|(constant, _)| key != constant));
        let base = varying
            .map(|key| flow(&labels.remove(key).unwrap()))
            .join(" ");
        labels.insert("(base)".into(), base.into());
    }
}

fn block(text: &mut String, depth: usize, field: &str, value: &Value) {
    let (indent, line) = ("  ".repeat(depth), flow(value));
    let members: Vec<(&str, &Value)> = match value {
        _ if line.len() <= WIDTH => Vec::new(),
        Value::Object(fields) => fields
            .iter()
            .map(|(field, value)| (field.as_str(), value))
            .collect(),
        Value::Array(items) if !["env", "ports"].contains(&field) => {
            items.iter().map(|item| ("-", item)).collect()
        }
        _ => Vec::new(),
    };
    match members[..] {
        [] if field == "-" => writeln!(text, "{indent}- {line}").unwrap(),
        [] => writeln!(text, "{indent}{field}: {line}").unwrap(),
        [(only, value)] if field != "-" && only != "-" => {
            block(text, depth, &format!("{field}.{only}"), value);
        }
        _ => {
            writeln!(text, "{indent}{field}").unwrap();
            for (field, value) in members {
                block(text, depth + 1, field, value);
            }
        }
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(flow).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(field, value)| format!("{field}: {}", flow(value)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
