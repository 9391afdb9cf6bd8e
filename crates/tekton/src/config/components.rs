//! The components that a `TektonConfig` asks for.

use std::collections::BTreeMap;

use fleetward_driver::{
    Child, Context, Halt, Link, Observed, Ownership, Policy, Update, Validation, control::VERSIONS,
};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use crate::{
    kinds::{Component, Parent},
    parent::{Report, backup, section},
    spec::Versions,
};

pub fn profile(spec: &Value) -> &str {
    spec["profile"]
        .as_str()
        .filter(|it| !it.is_empty())
        .unwrap_or("basic")
}

/// Of those that exist. The operator's have no label of ours, and are to go if they are not wanted.
pub fn reports(context: &Context<'_>) -> Result<BTreeMap<Component, Report>, Halt> {
    let instances: Vec<_> = Component::iter().map(Component::instance).collect();
    context.locate(&instances)?;
    let mut reports = BTreeMap::new();
    for (component, instance) in Component::iter().zip(&instances) {
        let report = context.existing(instance)?.and_then(Observed::facts);
        reports.extend(report.map(|it| (component, it)));
    }
    Ok(reports)
}

/// `handed_on` gives the state that a component is to start with, if any.
pub fn children<'a>(
    spec: &Value,
    versions: &Versions,
    handed_on: impl Fn(Component) -> Option<&'a String>,
) -> Vec<Child> {
    let is_wanted = |component: &Component| match component {
        Component::Pipeline => true,
        Component::Dashboard => profile(spec) == "all",
        _ => profile(spec) != "lite" && spec[component.name()]["disabled"] != true,
    };
    Component::iter()
        .filter(is_wanted)
        .map(|it| child(it, spec, versions, handed_on(it)))
        .collect()
}

fn child(
    component: Component,
    config: &Value,
    Versions(versions): &Versions,
    state: Option<&String>,
) -> Child {
    let (resource, name) = (Parent::Component(component).resource(), component.name());
    let spec = section(component, config);
    let mut manifest = json!({ "apiVersion": resource.api_version(), "kind": resource.kind.kind, "metadata": { "name": name }, "spec": spec });
    if let Some(version) = versions.get(&component) {
        manifest["metadata"]["annotations"][VERSIONS] = format!("{name}={version}").into();
    }
    if let Some(state) = state {
        manifest["metadata"]["annotations"][backup::STATE] = state.clone().into();
    }
    Child::new(manifest)
        .expect("it is named")
        .with_policy(Policy {
            update: Update::Exclusive,
            ownership: Ownership::Adopt,
            validation: Validation::Lenient,
            link: Link::BlockingController,
            ..Policy::default()
        })
}
