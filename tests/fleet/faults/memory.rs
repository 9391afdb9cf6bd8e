//! Many instances each need much memory to be decided for.

use std::process::Command;

use fleetward_api::v1;
use serde_json::json;

use crate::{
    kudo::shorthand,
    support::{Fleet, run, until},
};

const INSTANCES: usize = 30;
/// In each template. A map takes some 700 bytes in memory, and a decision has several copies.
const MAPS: usize = 100_000;
const MEMORY_CAP: usize = 768 << 20;

#[tokio::test]
async fn many_large_decisions_fit_in_bounded_memory_and_hold_up_no_other_namespace() {
    let fleet = Fleet::start(&["east"], 1).await;
    let worker = fleet.process("w1");
    let mut cap = Command::new("prlimit");
    cap.arg(format!("--pid={}", worker.pid()));
    cap.args([&format!("--data={MEMORY_CAP}"), "--core=0"]);
    assert!(run(cap).await.succeeded);

    let member = &fleet.members[0];
    let (loud, quiet) = (
        member.namespace("loud").await,
        member.namespace("quiet").await,
    );
    let template = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{ name: {{{{ .Name }}}} }}\n\
         maps: [{{{{ repeat {MAPS} \"{{a: 1}},\" }}}}]"
    );
    let spec = json!({ "templates": { "large": template }, "plans": { "deploy": ["large"] } });
    (loud.apply(shorthand::version("large-1", &spec.to_string()))).await;
    for n in 0..INSTANCES {
        (loud.apply(shorthand::instance(
            &format!("large{n}"),
            "large-1",
            &json!({}),
        )))
        .await;
    }

    let refused = async || {
        assert_eq!(worker.try_wait(), None, "{}", worker.log_tail());
        let is_refused = |it: &&v1::Instance| it.message.contains("more than 500000 values");
        fleet.instances().await.iter().filter(is_refused).count()
    };
    quiet.jaeger("traces", &json!({})).await;
    quiet.until_ready("traces").await;
    assert!(refused().await < INSTANCES);
    // All at once, they would have passed the cap before the first came to its end.
    until("some are refused", &refused, |count| *count >= 3).await;
}
