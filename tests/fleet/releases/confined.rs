//! What a confined tenant's chart may render and look up.

use serde_json::json;

use super::{NAME, RELEASE, apply, assert_says};
use crate::support::{
    Fleet, Member,
    charts::{APP, Repository, hook},
    objects::{declared, secret},
};

#[tokio::test]
async fn a_tenants_chart_reads_and_writes_only_within_its_bounds() {
    let (mut fleet, repository) = (
        Fleet::over(vec![Member::pooled("east").await]),
        Repository::start().await,
    );
    let tenant = format!(
        "{{ name: red, namespaces: [red-*], sources: ['{}'] }}",
        repository.server.url("/charts/")
    );
    let tenants = fleet.write_tenants(&format!("tenants: [{tenant}]"));
    fleet.launch(&["--tenants", &tenants], 1).await;
    let (red, other) = (
        fleet.members[0].namespace("red").await,
        fleet.members[0].namespace("other").await,
    );
    other
        .apply(secret("private", &json!({ "key": "tenant-marker" })))
        .await;
    let chart = repository.publish("1.0.0", &[("templates/app.yaml", APP)]);
    apply(&red, &json!({ "chart": chart }), "Ready").await;
    apply(&other, &json!({ "chart": chart }), "Confined").await;

    let foreign_hook = hook(
        &format!("job\n  namespace: {}", other.namespace),
        "pre-upgrade",
    );
    let templates = [
        format!(
            r#"{{{{ fail (toJson (lookup "v1" "Secret" "{}" "private")) }}}}"#,
            other.namespace
        ),
        r#"{{ fail (toJson (lookup "v1" "Secret" "" "")) }}"#.into(),
        r#"{{ fail (toJson (lookup "v1" "Node" "" "")) }}"#.into(),
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: { name: wide }"
            .into(),
        foreign_hook,
    ];
    for (number, template) in templates.iter().enumerate() {
        let chart = repository.publish(
            &format!("2.0.{number}"),
            &[
                ("templates/app.yaml", APP),
                ("templates/more.yaml", template),
            ],
        );
        assert_says(
            &apply(&red, &json!({ "chart": chart }), "Confined").await,
            &["tenant red may not"],
        );
        red.delete_and_await_repair("Deployment", NAME).await;
    }
    assert!(other.list("Job").await.is_empty() && red.get("ClusterRole", "wide").await.is_none());

    for (name, target, reason) in [
        ("foreign", &*other.namespace, "Confined"),
        ("missing", "red-missing", "AwaitingSource"),
    ] {
        red.apply(declared(
            RELEASE,
            name,
            &json!({ "chart": chart, "targetNamespace": target }),
        ))
        .await;
        red.until_condition(RELEASE, name, reason).await;
    }
    assert_eq!(
        (
            other.list("Secret").await.len(),
            red.get("Namespace", "red-missing").await
        ),
        (1, None)
    );
}
