//! Judges any object by the kstatus conventions, or by the rule that its set has for it.

use fleetward_driver::{
    GroupKind, Health,
    conditions::{self, explanation},
    control::{PAUSED, RELEASED, VERSIONS},
};
use serde_json::Value;

use crate::spec::HealthRule;

/// On a child: its rule of `spec.health`, as JSON. A child is judged in a watch, far from its set.
pub const RULE: &str = "fleetward.io/health";

/// `is_instance` says that Fleetward itself runs objects of `kind`.
pub fn of(kind: &GroupKind, object: &Value, is_instance: bool) -> Health {
    let (status, annotations) = (&object["status"], &object["metadata"]["annotations"]);
    let rule = annotations[RULE]
        .as_str()
        .and_then(|it| serde_json::from_str::<HealthRule>(it).ok());
    let is_paused = annotations[PAUSED].as_str().is_some_and(|it| it != "false");
    if is_instance && (is_paused || annotations[RELEASED].is_string()) {
        return Health::Waiting(
            "it is paused or released, so its status may be out of date".into(),
        );
    }
    if is_behind(object, status) || (is_instance && lags_in_versions(object)) {
        return behind();
    }
    if let Some(rule) = rule {
        return by_rule(object, &rule);
    }
    match (&*kind.group, &*kind.kind) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") | ("batch", "Job") => {
            Health::of(kind, object)
        }
        ("apps", "ReplicaSet") => {
            let wanted = object["spec"]["replicas"].as_i64().unwrap_or(1);
            let ready = status["readyReplicas"].as_i64().unwrap_or(0);
            unless(ready >= wanted, || {
                format!("{ready} of {wanted} replicas are ready")
            })
        }
        ("", "PersistentVolumeClaim") => {
            unless(status["phase"] == "Bound", || "it is not bound".into())
        }
        ("", "Pod") if status["phase"] == "Succeeded" => Health::Healthy,
        ("", "Pod") if status["phase"] == "Failed" => Health::Failed("it failed".into()),
        ("apiregistration.k8s.io", "APIService") => by_condition(object, "Available"),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            match conditions::find(status, "NamesAccepted") {
                refused if refused["status"] == "False" => {
                    Health::Failed(explanation(refused).into())
                }
                _ => Health::Healthy,
            }
        }
        name => by_convention(object, is_instance || name == ("", "Pod")),
    }
}

fn by_convention(object: &Value, needs_ready: bool) -> Health {
    let condition = |kind| conditions::find(&object["status"], kind);
    let holds =
        |kind| Some(condition(kind)).filter(|it| it["status"] == "True" && !is_behind(object, it));
    if let Some(stalled) = holds("Stalled") {
        Health::Failed(explanation(stalled).into())
    } else if let Some(reconciling) = holds("Reconciling") {
        Health::Waiting(explanation(reconciling).into())
    } else if needs_ready || !condition("Ready").is_null() {
        by_condition(object, "Ready")
    } else {
        Health::Healthy
    }
}

fn by_rule(object: &Value, rule: &HealthRule) -> Health {
    if let Some(kind) = &rule.condition {
        return by_condition(object, kind);
    }
    let (pointer, wanted) = (rule.pointer.as_deref().unwrap_or_default(), &rule.value);
    // What is there instead may be a secret.
    unless(object.pointer(pointer) == Some(wanted), || {
        format!("{pointer} is not {wanted}")
    })
}

fn by_condition(object: &Value, kind: &str) -> Health {
    match conditions::find(&object["status"], kind) {
        Value::Null => Health::Waiting(format!("it has no condition {kind} yet")),
        condition if is_behind(object, condition) => behind(),
        condition => unless(condition["status"] == "True", || {
            format!("it is not {kind}: {}", explanation(condition))
        }),
    }
}

/// Whether `part`, a status or a condition, says that it is about an earlier spec.
fn is_behind(object: &Value, part: &Value) -> bool {
    let generations = part["observedGeneration"]
        .as_i64()
        .zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(observed, latest)| observed < latest)
}

/// Whether its status is about other releases than its annotation chooses.
fn lags_in_versions(object: &Value) -> bool {
    let follows_it = object["apiVersion"]
        .as_str()
        .is_some_and(|it| it.starts_with("operator.tekton.dev/"));
    follows_it
        && object["metadata"]["annotations"][VERSIONS] != object["status"]["annotations"][VERSIONS]
}

fn behind() -> Health {
    Health::Waiting("its controller has not seen the latest spec".into())
}

fn unless(is_healthy: bool, why: impl FnOnce() -> String) -> Health {
    if is_healthy {
        Health::Healthy
    } else {
        Health::Waiting(why())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judged(status: &Value, annotations: &Value, is_instance: bool) -> char {
        let object = json!({ "metadata": { "generation": 2, "annotations": annotations }, "status": status });
        match of(
            &GroupKind::new("example.test", "Widget"),
            &object,
            is_instance,
        ) {
            Health::Healthy => 'H',
            Health::Waiting(_) => 'W',
            Health::Failed(_) => 'F',
        }
    }

    #[test]
    fn the_generation_comes_first_and_then_the_conditions() {
        let with = |kind: &str, status: &str| json!({ "conditions": [{ "type": kind, "status": status }] });
        let stale = json!({ "conditions": [{ "type": "Ready", "status": "True", "observedGeneration": 1 }] });
        for (status, expected) in [
            (Value::Null, 'H'),
            (json!({ "observedGeneration": 1 }), 'W'),
            (with("Ready", "True"), 'H'),
            (with("Ready", "Unknown"), 'W'),
            (with("Reconciling", "True"), 'W'),
            (with("Stalled", "True"), 'F'),
            (with("Stalled", "False"), 'H'),
            (stale, 'W'),
        ] {
            assert_eq!(judged(&status, &Value::Null, false), expected, "{status}");
        }
        assert_eq!(judged(&Value::Null, &Value::Null, true), 'W');
        assert_eq!(
            judged(&with("Ready", "True"), &json!({ PAUSED: "true" }), true),
            'W'
        );
    }

    #[test]
    fn a_rule_replaces_the_conventions() {
        let rule =
            json!({ RULE: r#"{"kind": "Widget", "pointer": "/status/phase", "value": "Up"}"# });
        assert_eq!(judged(&json!({ "phase": "Up" }), &rule, false), 'H');
        assert_eq!(judged(&Value::Null, &rule, false), 'W');
        assert_eq!(
            judged(
                &json!({ "phase": "Up", "observedGeneration": 1 }),
                &rule,
                false
            ),
            'W'
        );
    }
}
