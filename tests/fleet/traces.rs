//! The spans that a reconcile leaves.

use std::{fmt::Write, process::Command};

use fleetward_api::v1::{self, worker_client::WorkerClient};
use fleetward_sandbox::{ApiProxy, Port, process::Guarded, tools};
use serde_json::json;
use tonic::Request;

use crate::support::{
    Fleet, Member,
    collector::{Collector, Span, attribute, number},
    until,
};

#[tokio::test]
async fn a_reconcile_is_a_root_span_with_children_for_deciding_and_for_each_request() {
    let collector = Collector::start().await;
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.start_hub(&[]);
    fleet.env = collector.env();
    fleet.start_worker("w1");
    fleet.until_placed(1).await;
    let space = fleet.members[0].namespace("traced").await;
    space
        .jaeger(
            "traced",
            &json!({ "allInOne": { "options": { "password": "marker" } } }),
        )
        .await;
    space.until_ready("traced").await;
    fleet.resync(&space).await;
    fleet.stop("w1").await;

    let spans = collector.spans();
    let (roots, children): (Vec<_>, Vec<_>) = spans
        .iter()
        .partition(|span| span.parent_span_id.is_empty());
    for root in &roots {
        let keys = [
            "k8s.cluster.name",
            "k8s.namespace.name",
            "fleetward.kind",
            "fleetward.instance",
            "fleetward.tenant",
            "fleetward.worker",
        ];
        assert_eq!(root.name, "reconcile");
        assert_eq!(
            keys.map(|key| attribute(root, key)),
            [
                "east",
                &space.namespace,
                "Jaeger",
                "traced",
                "default",
                "w1"
            ]
        );
    }
    let causes: Vec<_> = roots
        .iter()
        .map(|root| {
            (
                attribute(root, "fleetward.trigger"),
                attribute(root, "fleetward.outcome"),
            )
        })
        .collect();
    assert!(
        causes[0].0 == "instance" && causes.contains(&("resync", "ready")),
        "{causes:?}"
    );

    assert!(children.iter().all(|child| {
        roots
            .iter()
            .any(|root| root.span_id == child.parent_span_id)
    }));
    assert!(children.iter().any(|child| child.name == "decide"));
    let sent = children
        .iter()
        .filter(|child| attribute(child, "http.request.method") == "PATCH")
        .count();
    let received = crate::support::audit::worker_writes(
        &fleet.members[0],
        &space,
        jiff::Timestamp::UNIX_EPOCH,
    );
    assert_eq!(
        sent,
        received
            .iter()
            .filter(|write| write.verb == "patch")
            .count()
    );
    assert!(!format!("{spans:?}").contains("marker"));
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        write!(text, "{byte:02x}").unwrap();
        text
    })
}

fn traceparent(trace: &[u8], span: &[u8]) -> String {
    format!("00-{}-{}-01", hexadecimal(trace), hexadecimal(span))
}

async fn until_span(collector: &Collector, what: &str, test: impl Fn(&Span) -> bool) -> Span {
    let find = async || collector.spans().into_iter().find(&test);
    until(what, find, Option::is_some).await.unwrap()
}

#[tokio::test]
async fn a_reconcile_explains_itself_and_its_trace_reaches_the_server_the_log_and_describe() {
    let collector = Collector::start().await;
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let proxy = ApiProxy::start(&fleet.members[0]).await.unwrap();
    fleet.route(0, proxy.address());
    fleet.env = collector.env();
    fleet.env.push(("FLEETWARD_LOG_FORMAT", "json".into()));
    fleet.launch(&[], 1).await;
    let space = fleet.members[0].namespace("told").await;
    let is_deployment = |it: &fleetward_sandbox::proxy::Request| {
        it.is_write() && it.path().contains("/deployments/")
    };

    let held = proxy.hold(is_deployment);
    fleet.members[0].node().hold(&space.namespace, "told");
    // A secret that is also in the names of children, and so in all that is said of them.
    let spec = json!({ "allInOne": { "options": { "password": "collector-headless" } } });
    space.jaeger("told", &spec).await;
    let sent = held.arrived().await.headers["traceparent"].clone();
    held.release().await;
    let is_sent = |it: &Span| traceparent(&it.trace_id, &it.span_id) == sent;
    let request = until_span(&collector, "the request is exported", is_sent).await;
    assert_eq!(request.name, "PATCH deployments");
    let is_root = |it: &Span| it.span_id == request.parent_span_id;
    let first = until_span(&collector, "its reconcile is exported", is_root).await;
    let [changes, awaiting] =
        ["fleetward.changes", "fleetward.awaiting"].map(|it| attribute(&first, it));
    let deployment = format!("Deployment {}/told", space.namespace);
    assert!(
        changes.contains(&format!("created {deployment}")) && changes.contains("told-(hidden)"),
        "{changes}"
    );
    assert!(awaiting.contains("Deployment"), "{first:?}");
    assert!(number(&first, "fleetward.writes") > 1 && number(&first, "fleetward.generation") == 1);
    let log = fleet.process("w1").log();
    let mut lines = log
        .lines()
        .map(|it| it.parse::<serde_json::Value>().unwrap());
    assert!(
        lines.any(|it| it["trace_id"] == hexadecimal(&first.trace_id)),
        "{log}"
    );

    let quoted = json!({ "allInOne": { "options": { "password": "bad marker" } }, "labels": { "a": "bad marker" } });
    space.jaeger("told", &quoted).await;
    let has_failed = |it: &Span| it.name == "reconcile" && !attribute(it, "error.type").is_empty();
    let failed = until_span(&collector, "a reconcile fails", has_failed).await;
    let status = failed.status.unwrap();
    assert!(
        status.code == 2 && status.message.contains("label"),
        "{status:?}"
    );
    assert!(!format!("{:?}", collector.spans()).contains("marker"));

    let asked = v1::DescribeInstanceRequest {
        cluster: "east".into(),
        kind: "Jaeger".into(),
        namespace: space.namespace.clone(),
        name: "told".into(),
    };
    let described = async || {
        let reply = fleet.client().await.describe_instance(asked.clone()).await;
        reply.unwrap().into_inner().reconciles
    };
    let id = hexadecimal(&failed.trace_id);
    until("describe has the trace", described, |all| {
        all.iter().any(|it| it.trace_id == id)
    })
    .await;
}

#[tokio::test]
async fn a_forced_reconcile_links_to_the_call_by_whichever_way_that_came() {
    let collector = Collector::start().await;
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.env = collector.env();
    fleet.launch(&[], 1).await;
    fleet.populate(1).await;
    fleet.until_ready_on(1, &["w1"]).await;
    let worker = format!("http://{}", fleet.address_of("w1", "grpc").await);
    let (mut hub, mut worker) = (
        fleet.client().await,
        WorkerClient::connect(worker).await.unwrap(),
    );
    let call = |header: &str| {
        let mut request = Request::new(v1::ResyncRequest {
            cluster: "east".into(),
            wait: true,
            ..Default::default()
        });
        request
            .metadata_mut()
            .insert("traceparent", header.parse().unwrap());
        request
    };
    let caller = |n: u8| traceparent(&[n; 16], &[n; 8]);
    let until_linked = async |to: String| {
        let links = |it: &Span| {
            it.links
                .iter()
                .any(|it| traceparent(&it.trace_id, &it.span_id) == to)
        };
        let reconcile = until_span(&collector, "a reconcile links to the call", links).await;
        assert_eq!(attribute(&reconcile, "fleetward.trigger"), "resync");
        assert!(reconcile.parent_span_id.is_empty() && reconcile.links.len() == 1);
    };

    hub.resync(call(&caller(1))).await.unwrap();
    let mut results = hub
        .stream_resync(call(&caller(2)))
        .await
        .unwrap()
        .into_inner();
    while results.message().await.unwrap().is_some() {}
    worker.resync(call(&caller(3))).await.unwrap();
    for (n, method) in [
        (1, "Fleet/Resync"),
        (2, "Fleet/StreamResync"),
        (3, "Worker/Resync"),
    ] {
        until_linked(caller(n)).await;
        let served = until_span(&collector, method, |it| it.trace_id == [n; 16]).await;
        assert_eq!(served.name, format!("fleetward.v1.{method}"));
        assert_eq!(served.parent_span_id, [n; 8]);
    }

    hub.resync(call("malformed")).await.unwrap();
    let is_own = |it: &Span| it.name.ends_with("Resync") && it.parent_span_id.is_empty();
    let served = until_span(&collector, "the hub begins a trace", is_own).await;
    until_linked(traceparent(&served.trace_id, &served.span_id)).await;
}

#[tokio::test]
async fn a_real_collector_receives_the_spans_over_both_protocols() {
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    let (grpc, http) = (Port::reserve().unwrap(), Port::reserve().unwrap());
    let mut rotel = Command::new(tools::rotel().unwrap());
    rotel.args([
        "start",
        "--exporter=blackhole",
        "--debug-log=traces",
        "--debug-log-verbosity=detailed",
    ]);
    rotel.args([
        format!("--otlp-grpc-endpoint={}", grpc.address()),
        format!("--otlp-http-endpoint={}", http.address()),
    ]);
    let rotel = Guarded::spawn(rotel, fleet.path("rotel.log")).unwrap();
    until(
        "rotel runs",
        async || rotel.log(),
        |log| log.contains("Starting Rotel"),
    )
    .await;

    fleet.start_hub(&[]);
    for (worker, protocol, port) in [("w1", "grpc", &grpc), ("w2", "http/protobuf", &http)] {
        fleet.env = vec![
            (
                "OTEL_EXPORTER_OTLP_ENDPOINT",
                format!("http://{}", port.address()),
            ),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol.into()),
        ];
        fleet.start_worker(worker);
    }
    fleet.populate(6).await;
    fleet.until_ready_on(6, &["w1", "w2"]).await;
    for expected in [
        ": reconcile",
        ": decide",
        ": PATCH deployments",
        "fleetward.worker: Str(w1)",
        "fleetward.worker: Str(w2)",
    ] {
        until(
            &format!("rotel shows {expected}"),
            async || rotel.log().contains(expected),
            |shown| *shown,
        )
        .await;
    }
}
