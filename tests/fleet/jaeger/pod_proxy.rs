//! Where the proxy variables of Jaeger's pods come from.

use serde_json::{Value, json};

use crate::{
    sidecars::{application, until_injected},
    support::{Fleet, Member},
};

#[tokio::test]
async fn pods_get_the_clusters_proxy_and_never_the_workers() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    // It is never asked, since all that the fleet talks to is on loopback.
    fleet
        .env
        .push(("HTTPS_PROXY", "http://me:marker@127.0.0.1:9".into()));
    fleet.env.push(("NO_PROXY", "127.0.0.1,localhost".into()));
    fleet.launch(&[], 1).await;
    let member = &fleet.members[0];
    let space = member.namespace("proxied").await;
    space.apply(application("web", Some("app"))).await;
    space.jaeger("app", &json!({})).await;
    until_injected(&space, "web").await;
    space.until_ready("app").await;
    assert!(
        !json!(space.list("Deployment").await)
            .to_string()
            .contains("_PROXY")
    );

    let data = json!({ "HTTPS_PROXY": "http://egress.test" });
    let settings = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "pod-proxy" }, "data": data });
    member.space("fleetward-system").apply(settings).await;
    for name in ["app", "web"] {
        let is_proxied = |it: &Value| it["spec"].to_string().contains("http://egress.test");
        let deployment = space.until("Deployment", name, is_proxied).await;
        assert!(!deployment.to_string().contains("marker"));
    }
}
