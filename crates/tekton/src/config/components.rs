//! The components that a `TektonConfig` asks for.

use fleetward_driver::{Child, Link, Ownership, Policy, Update, Validation, control::VERSIONS};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use crate::{
    kinds::{Component, Parent},
    parent::section,
    spec::Versions,
};

pub fn profile(spec: &Value) -> &str {
    spec["profile"]
        .as_str()
        .filter(|it| !it.is_empty())
        .unwrap_or("basic")
}

pub fn children(spec: &Value, versions: &Versions) -> Vec<Child> {
    let is_wanted = |component: &Component| match component {
        Component::Pipeline => true,
        Component::Dashboard => profile(spec) == "all",
        _ => profile(spec) != "lite" && spec[component.name()]["disabled"] != true,
    };
    Component::iter()
        .filter(is_wanted)
        .map(|it| child(it, spec, versions))
        .collect()
}

fn child(component: Component, config: &Value, Versions(versions): &Versions) -> Child {
    let (resource, name) = (Parent::Component(component).resource(), component.name());
    let spec = section(component, config);
    let mut manifest = json!({ "apiVersion": resource.api_version(), "kind": resource.kind.kind, "metadata": { "name": name }, "spec": spec });
    if let Some(version) = versions.get(&component) {
        manifest["metadata"]["annotations"][VERSIONS] = format!("{name}={version}").into();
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
