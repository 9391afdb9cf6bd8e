//! What the operator would install for a `TektonConfig`, and Fleetward does not.

use serde_json::Value;

use super::components::profile;

/// Each such setting in `spec`, with what it asks for.
pub fn asked_for(spec: &Value) -> Vec<String> {
    let has_items = |list: &Value| list.get(0).is_some();
    let has_options = |it: &Value| {
        it["options"]
            .as_object()
            .is_some_and(|it| it.values().any(Value::is_object))
    };
    let (platforms, hub) = (&spec["platforms"], &spec["hub"]);
    let has_code = platforms["kubernetes"]["pipelinesAsCode"]["enable"] != false
        && spec["addon"]["enablePipelinesAsCode"] != false;
    let settings = [
        (
            profile(spec) == "all" && has_code,
            "platforms.kubernetes.pipelinesAsCode",
            "Pipelines as Code",
        ),
        (
            platforms["openshift"]
                .as_object()
                .is_some_and(|it| !it.is_empty()),
            "platforms.openshift",
            "OpenShift's parts",
        ),
        (
            has_items(&spec["addon"]["params"]),
            "addon",
            "OpenShift's add-ons",
        ),
        (has_items(&spec["params"]), "params", "OpenShift's parts"),
        (
            has_items(&hub["params"]) || has_options(hub),
            "hub",
            "Tekton Hub",
        ),
        (
            spec["tektonpruner"]["disabled"] == false,
            "tektonpruner",
            "the event-based pruner",
        ),
        (
            spec["scheduler"]["disabled"] == false,
            "scheduler",
            "the scheduler",
        ),
        (
            has_options(&spec["multiclusterProxyAAE"]),
            "multiclusterProxyAAE",
            "the multicluster proxy",
        ),
    ];
    let asked = settings.into_iter().filter(|(is_asked, ..)| *is_asked);
    asked
        .map(|(_, field, what)| format!("spec.{field}: Fleetward does not install {what}"))
        .collect()
}
