//! Which events reach stderr.

use opentelemetry::trace::TraceId;
use serde_json::Value;

use crate::{
    collector::Collector,
    subject::{self, JSON, QUIET, TRACED},
};

async fn logged(variables: &[(&str, &str)]) -> Vec<String> {
    let stderr = subject::stderr(variables).await;
    assert!(!stderr.contains('\x1b'), "colour on a pipe: {stderr:?}");
    let messages = stderr
        .lines()
        .filter_map(|line| line.split(' ').next_back());
    messages.map(String::from).collect()
}

#[tokio::test]
async fn by_default_libraries_only_warn_and_kube_is_silent() {
    assert_eq!(logged(&[]).await, ["own-info", "library-warn"]);
    assert_eq!(logged(&[(QUIET, "1")]).await, ["library-warn"]);
}

#[tokio::test]
async fn kube_logs_only_when_named() {
    let everything_else = ["own-debug", "own-info", "library-info", "library-warn"];
    assert_eq!(logged(&[("RUST_LOG", "debug")]).await, everything_else);
    for filter in ["off,kube=error", "off,kube_client=error"] {
        assert_eq!(logged(&[("RUST_LOG", filter)]).await, ["kube-error"]);
    }
}

#[tokio::test]
async fn the_projects_own_variable_wins() {
    let variables = [("FLEETWARD_LOG", "warn"), ("RUST_LOG", "debug")];
    assert_eq!(logged(&variables).await, ["library-warn"]);
}

#[tokio::test]
async fn a_bad_filter_is_refused_by_name() {
    let output = subject::run(&[("FLEETWARD_LOG", "fleetward=loud")]).await;
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        stderr.contains(r#"cannot use FLEETWARD_LOG="fleetward=loud""#),
        "{stderr}"
    );
}

#[tokio::test]
async fn a_line_has_the_id_of_the_exported_trace_that_it_is_in() {
    let mut collector = Collector::start(None).await;
    let endpoint = format!("http://{}", collector.address);
    let traced = [(TRACED, "1"), ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint)];
    let mut exported = || {
        let mut spans = collector.exports.try_recv().ok()?.spans.scope_spans;
        let id = spans.remove(0).spans.remove(0).trace_id;
        Some(TraceId::from_bytes(id.try_into().unwrap()).to_string())
    };

    let text = subject::stderr(&traced).await;
    let ending = format!("traced has_span=true trace_id={}\n", exported().unwrap());
    assert!(text.contains(&ending), "{text}");
    assert_eq!(text.matches("trace_id").count(), 1, "{text}");

    let json = subject::stderr(&[&traced[..], &[(JSON, "1")]].concat()).await;
    let lines: Vec<Value> = json.lines().map(|it| it.parse().unwrap()).collect();
    assert_eq!(lines[0]["message"], "traced");
    assert_eq!(lines[0]["trace_id"], exported().unwrap());
    assert_eq!(lines[1]["message"], "own-info");
    assert_eq!(lines[1].get("trace_id"), None);

    let none = [
        ("OTEL_TRACES_SAMPLER", "traceidratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "0"),
    ];
    let unsampled = subject::stderr(&[traced, none].concat()).await;
    assert!(unsampled.contains("traced has_span=true\n"), "{unsampled}");
    assert_eq!(exported(), None);
}

#[tokio::test]
async fn with_no_collector_no_span_is_made_whatever_the_filter() {
    let stderr = subject::stderr(&[(TRACED, "1"), ("FLEETWARD_LOG", "trace")]).await;
    assert!(stderr.contains("traced has_span=false\n"), "{stderr}");
}
