//! The spec that a `TektonConfig` gives to a component.

use fleetward_driver::adoption::drop_nulls;
use serde_json::Value;

use crate::{kinds::Component, render::owner_of_policy};

/// `config` has passed its checks.
pub fn section(component: Component, config: &Value) -> Value {
    let mut spec = config[component.name()].clone();
    spec["targetNamespace"] = config["targetNamespace"].clone();
    spec["config"] = config["config"].clone();
    if component != Component::Dashboard {
        spec["networkPolicy"] = config["networkPolicy"].clone();
        // One component has each, so that no two disagree while it changes.
        if let Some(Value::Object(policies)) = spec.pointer_mut("/networkPolicy/policies") {
            policies.retain(|name, _| owner_of_policy(name) == component);
        }
    }
    // The operator's CRDs require these.
    let switches: &[_] = match component {
        Component::Pipeline => &[],
        Component::Dashboard => &["readonly"],
        Component::Trigger | Component::Chain => &["disabled"],
        Component::Result => &["disabled", "is_external_db"],
    };
    for switch in switches {
        spec[switch] = (spec[switch] == true).into();
    }
    if let Some(Value::Object(performance)) = spec.get_mut("performance") {
        performance.entry("disable-ha").or_insert(false.into());
    }
    drop_nulls(&mut spec);

    spec
}
