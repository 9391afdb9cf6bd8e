//! The order of the changes, and the settings of the components that have few.

use std::collections::BTreeSet;

use fleetward_driver::Child;
use serde_json::Value;

use super::{
    images::use_registry,
    namespace::{move_to, rename_in},
    objects::{
        configure, container, entries, is_workload, items, items_at, name_of, named, pod_of, put,
    },
    options,
    performance::Controller,
    pods::{place, restrict, set_flags, set_variable},
    policies, results,
};
use crate::{
    kinds::{Component, LOGGING, OPERAND},
    spec::{self, Spec, given, values},
};

/// What a component's sets are to list.
pub struct Rendered {
    pub objects: Vec<Value>,
    pub policies: Vec<Value>,
    /// Of the options that have no effect.
    pub warnings: Vec<String>,
}

impl Rendered {
    /// For a component in Pipelines' namespace, where there can be only one such ConfigMap.
    pub fn leave_logging_to_pipelines(&mut self, spec: &Value) {
        self.objects.retain(|it| name_of(it) != LOGGING);
        if spec["options"]["configMaps"][LOGGING].is_object() {
            self.warnings
                .push(options::names_nothing(&format!("configMaps.{LOGGING}")));
        }
    }
}

/// `registry` takes the place of the images' own.
pub fn render(
    component: Component,
    spec: &Spec,
    release: &[Value],
    registry: Option<&str>,
    has_default_policies: bool,
) -> Rendered {
    let Spec {
        fields, namespace, ..
    } = spec;
    // A component makes its namespace itself, and Chains' Secret too, since they must outlast its sets.
    let is_listed = |it: &&Value| {
        it["kind"] != "Namespace" && (component != Component::Chain || it["kind"] != "Secret")
    };
    let mut objects: Vec<_> = release.iter().filter(is_listed).cloned().collect();
    for object in &mut objects {
        move_to(object, namespace);
        object["metadata"]["labels"][OPERAND] = component.operand().into();
        if is_workload(object) {
            let pod = pod_of(object);
            restrict(pod);
            place(pod, &fields["config"]);
            if let Some(registry) = registry {
                use_registry(pod, registry);
            }
        }
    }
    // Pipelines has ConfigMaps of the same name in two namespaces. As under the operator, the last counts.
    let mut seen = BTreeSet::new();
    objects.reverse();
    objects.retain(|it| seen.insert(Child::reference_in(it).ok()));
    objects.reverse();
    match component {
        Component::Pipeline => pipeline(&mut objects, fields),
        Component::Trigger => trigger(&mut objects, fields),
        Component::Dashboard => dashboard(&mut objects, spec),
        Component::Chain => chain(&mut objects, fields),
        Component::Result => results::configure(&mut objects, spec),
    }
    let warnings = options::apply(&mut objects, &fields["options"], namespace);
    let mut defaults = policies::defaults(component, fields, &objects);
    defaults.retain(|_, _| has_default_policies);
    Rendered {
        policies: policies::with_own(defaults, &fields["networkPolicy"], namespace),
        objects,
        warnings,
    }
}

fn pipeline(objects: &mut [Value], spec: &Value) {
    use spec::pipeline::{DEFAULTS, FEATURE_FLAGS, METRICS, RESOLVERS, TRACING};
    const CONTROLLER: Controller = Controller {
        deployment: "tekton-pipelines-controller",
        container: "tekton-pipelines-controller",
        election: "config-leader-election-controller",
        can_run_alone: true,
    };
    const RESOLVER: Controller = Controller {
        deployment: "tekton-pipelines-remote-resolvers",
        container: "controller",
        election: "config-leader-election-resolvers",
        can_run_alone: false,
    };

    for (name, fields) in [
        ("feature-flags", FEATURE_FLAGS),
        ("config-defaults", DEFAULTS),
        ("config-observability", METRICS),
        ("resolvers-feature-flags", RESOLVERS),
    ] {
        configure(objects, name, values(fields, spec));
    }
    let tracing = values(TRACING, spec).into_iter();
    configure(
        objects,
        "config-tracing",
        tracing.map(|(key, value)| (key.replace("traces.", ""), value)),
    );
    for (name, field) in [
        ("bundleresolver-config", "bundles-resolver-config"),
        ("cluster-resolver-config", "cluster-resolver-config"),
        ("git-resolver-config", "git-resolver-config"),
        ("hubresolver-config", "hub-resolver-config"),
    ] {
        let data =
            entries(&spec[field]).filter_map(|(key, it)| Some((key.clone(), it.as_str()?.into())));
        configure(objects, name, data);
    }
    let resolver = named(objects, "Deployment", RESOLVER.deployment);
    if let Some(resolver) = resolver.and_then(|it| container(it, RESOLVER.container)) {
        for (key, variable) in [
            ("artifact-hub-api", "ARTIFACT_HUB_API"),
            ("tekton-hub-api", "TEKTON_HUB_API"),
        ] {
            if let Some(url) = spec["hub-resolver-config"][key]
                .as_str()
                .filter(|it| !it.is_empty())
            {
                set_variable(resolver, variable, url);
            }
        }
    }
    for controller in [CONTROLLER, RESOLVER] {
        controller.tune(objects, &spec["performance"]);
    }
}

fn trigger(objects: &mut [Value], spec: &Value) {
    configure(
        objects,
        "feature-flags-triggers",
        values(spec::trigger::FEATURE_FLAGS, spec),
    );
    configure(
        objects,
        "config-defaults-triggers",
        values(spec::trigger::DEFAULTS, spec),
    );
}

fn dashboard(
    objects: &mut [Value],
    Spec {
        fields, namespace, ..
    }: &Spec,
) {
    // With this, Kubernetes would replace the rules that the release gives the role.
    for role in objects.iter_mut().filter_map(Value::as_object_mut) {
        role.remove("aggregationRule");
    }
    let deployment = named(objects, "Deployment", "tekton-dashboard");
    if let Some(first) = deployment.and_then(|it| items_at(pod_of(it), "/containers").next()) {
        items_at(first, "/args").for_each(|it| rename_in(it, namespace));
        let flags = given(spec::dashboard::FLAGS, fields).into_iter();
        set_flags(
            first,
            flags.map(|(name, value)| (format!("-{name}"), value)),
        );
    }
}

fn chain(objects: &mut [Value], spec: &Value) {
    const CONTROLLER: Controller = Controller {
        deployment: "tekton-chains-controller",
        container: "tekton-chains-controller",
        election: "tekton-chains-config-leader-election",
        can_run_alone: false,
    };

    configure(objects, "chains-config", values(spec::chain::CONFIG, spec));
    let deployment = named(objects, "Deployment", CONTROLLER.deployment);
    if let Some(controller) = deployment.and_then(|it| container(it, CONTROLLER.container)) {
        items(&spec["controllerEnvs"]).for_each(|it| put(controller, "env", it.clone()));
    }
    CONTROLLER.tune(objects, &spec["performance"]);
}
