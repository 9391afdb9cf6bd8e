//! Provisioned stores, which no edit deletes.

use serde_json::{Value, json};

use super::{
    change, contents, field, names,
    operators::{run_kafka, start_node, with_every_operator},
};
use crate::{
    support::{Space, jaeger, production, until},
    takeover::operator,
};

const STORES: [&str; 4] = ["Elasticsearch", "Kafka", "KafkaNodePool", "KafkaUser"];

async fn owned_stores(space: &Space) -> usize {
    let mut count = 0;
    for kind in STORES {
        let is_owned = |it: &&Value| !it["metadata"]["ownerReferences"][0].is_null();
        count += space.list(kind).await.iter().filter(is_owned).count();
    }
    count
}

#[tokio::test]
async fn an_address_of_ones_own_releases_the_stores_and_undoing_the_edit_takes_them_back() {
    let fleet = with_every_operator().await;
    let space = fleet.members[0].namespace("released").await;
    let block = json!({ "nodeCount": 1, "useCertManagement": true });
    let storage = json!({ "type": "elasticsearch", "elasticsearch": block });
    let spec = json!({ "strategy": "streaming", "storage": storage });
    space.jaeger("app", &spec).await;
    start_node(&space, "elasticsearch", "node").await;
    run_kafka(&space, "app").await;
    space.until_ready("app").await;
    let before = contents(&space, &STORES).await;
    assert_eq!(owned_stores(&space).await, 4);

    let addresses = json!({
        "storage": { "options": { "es.server-urls": "http://theirs.test" } },
        "collector": { "options": { "kafka.producer.brokers": "theirs.test:9092" } },
    });
    change(&space, "app", addresses).await;
    assert_eq!(contents(&space, &STORES).await, before);
    assert_eq!(owned_stores(&space).await, 0);
    let names_both = |events: &Vec<Value>| {
        let released = events.iter().filter(|it| it["reason"] == "Released");
        let said = released
            .map(|it| it["message"].clone())
            .collect::<Value>()
            .to_string();
        said.contains("Elasticsearch ") && said.contains("Kafka ")
    };
    until(
        "Events say so",
        async || space.list("Event").await,
        names_both,
    )
    .await;

    let undone = json!({ "storage": { "options": null }, "collector": null });
    change(&space, "app", undone).await;
    assert_eq!(contents(&space, &STORES).await, before);
    assert_eq!(owned_stores(&space).await, 4);
    assert_eq!(fleet.resync(&space).await, 0);
}

#[tokio::test]
async fn a_kafka_with_zookeeper_keeps_its_spec_and_its_owners_later_edits() {
    let fleet = with_every_operator().await;
    let space = fleet.members[0].namespace("zookeeper").await;
    let mut spec = production();
    spec["strategy"] = "streaming".into();
    let mut claimed = jaeger("app", &spec);
    claimed["metadata"]["labels"][operator::CLAIM] = operator::OPERATOR.into();
    let claimed = space.apply(claimed).await;
    let owner = json!({
        "apiVersion": "jaegertracing.io/v1", "kind": "Jaeger", "name": "app",
        "uid": claimed["metadata"]["uid"], "controller": true,
    });
    let kafka = json!({ "kafka": { "replicas": 5 }, "zookeeper": { "replicas": 3 } });
    space
        .apply(json!({
            "apiVersion": "kafka.strimzi.io/v1beta2", "kind": "Kafka",
            "metadata": { "name": "app", "ownerReferences": [owner] },
            "spec": kafka,
        }))
        .await;
    let handed_over = json!({ "metadata": { "labels": { operator::CLAIM: null } } });
    space.edit("Jaeger", "app", &handed_over).await;
    run_kafka(&space, "app").await;
    space.until_ready("app").await;
    assert_eq!(field(&space, "Kafka", "app", "/spec").await, kafka);
    assert_eq!(names(&space, "KafkaNodePool").await, [""; 0]);

    let migrated = json!({ "spec": { "zookeeper": null } });
    let migrated = space.edit("Kafka", "app", &migrated).await;
    assert_eq!(fleet.resync(&space).await, 0);
    assert_eq!(
        field(&space, "Kafka", "app", "/spec").await,
        migrated["spec"]
    );
}
