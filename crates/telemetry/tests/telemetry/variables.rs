//! A bad `OTEL_*` variable gets a warning, and never stops a process.

use crate::{collector::Collector, subject};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

fn assert_warns_once(stderr: &str, name: &str) {
    let naming: Vec<_> = stderr.lines().filter(|it| it.contains(name)).collect();
    assert!(
        matches!(naming[..], [line] if line.contains("WARN")) && !stderr.contains("marker"),
        "{name}: {stderr}"
    );
}

#[tokio::test]
async fn a_bad_setting_gets_a_warning_and_spans_are_exported_all_the_same() {
    let mut collector = Collector::start(None).await;
    let endpoint = format!("http://{}", collector.address);
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "thrift"),
        ("OTEL_TRACES_EXPORTER", "console"),
        ("OTEL_TRACES_EXPORTER", "OTLP,console"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "18446744073709551615"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_EXPORTER_OTLP_INSECURE", "yes"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,Authorization: marker"),
        ("OTEL_RESOURCE_ATTRIBUTES", "production"),
        ("OTEL_SDK_DISABLED", "1"),
        ("OTEL_TRACES_SAMPLER", "jaeger_remote"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "99999999999999"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0"),
        ("OTEL_BSP_SCHEDULE_DELAY", "-1"),
        ("OTEL_SPAN_EVENT_COUNT_LIMIT", "many"),
    ] {
        let stderr = subject::stderr(&[(ENDPOINT, &endpoint), (name, value)]).await;
        assert_warns_once(&stderr, name);
        let export = collector.exports.try_recv().unwrap();
        assert_eq!(export.spans.scope_spans[0].spans.len(), 2, "{name}");
    }
}

#[tokio::test]
async fn a_bad_endpoint_or_tls_file_gets_a_warning_and_no_span_is_made() {
    for (name, value, reason) in [
        (ENDPOINT, "ftp://me:marker@127.0.0.1", "expected a URL"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "absent", "No such file"),
        (
            "OTEL_EXPORTER_OTLP_CERTIFICATE",
            "/dev/zero",
            "larger than 64 MiB",
        ),
        (
            "OTEL_EXPORTER_OTLP_CLIENT_KEY",
            "-----BEGIN marker",
            "must both be set",
        ),
    ] {
        let endpoint = (ENDPOINT, "https://127.0.0.1:1");
        let stderr = subject::stderr(&[endpoint, (subject::TRACED, "1"), (name, value)]).await;
        assert_warns_once(&stderr, name);
        for expected in [reason, "no trace is exported", "has_span=false"] {
            assert!(stderr.contains(expected), "{stderr}");
        }
    }
}
