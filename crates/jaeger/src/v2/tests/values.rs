//! What particular options become.

use serde_json::{Value, json};

use super::{Case, Role};

const NONE: &[&str] = &[];

#[test]
fn a_streaming_collector_writes_what_a_jaeger_1_ingester_reads() {
    let flags = [
        "kafka.producer.authentication=plaintext",
        "kafka.producer.brokers=a:9092,b:9092",
        "kafka.producer.plaintext.mechanism=scram-sha-512",
        "kafka.producer.required-acks=all",
        "kafka.producer.tls.enabled=true",
    ];
    let case = Case::new(Role::Collector, "elasticsearch", &flags)
        .streaming(true)
        .with_variables(&[
            "ES_PASSWORD",
            "KAFKA_CONSUMER_PLAINTEXT_PASSWORD",
            "KAFKA_PRODUCER_PLAINTEXT_PASSWORD",
        ]);
    let kafka = json!({
        "auth": { "sasl": {
            "mechanism": "SCRAM-SHA-512",
            "password": "${env:KAFKA_PRODUCER_PLAINTEXT_PASSWORD}",
        } },
        "brokers": ["a:9092", "b:9092"],
        "producer": { "required_acks": -1 },
        "tls": { "insecure": false },
        "traces": { "encoding": "jaeger_proto", "topic": "jaeger-spans" },
    });
    assert_eq!(case.at("/exporters"), json!({ "kafka": kafka }));
    assert_eq!(
        case.at("/service/extensions"),
        json!(["healthcheckv2", "remote_sampling"])
    );
    assert_eq!(case.listed(), NONE);
}

#[test]
fn listeners_follow_their_options() {
    let flags = [
        "collector.grpc-server.host-port=:15250",
        "collector.grpc-server.max-message-size=5000000",
        "collector.grpc.tls.cert=/tls.crt",
        "collector.grpc.tls.enabled=true",
        "collector.grpc.tls.key=/tls.key",
        "collector.grpc.tls.min-version=1.3",
        "collector.http-server.host-port=[::1]:15268",
        "collector.otlp.enabled=false",
        "collector.zipkin.host-port=",
    ];
    let case = Case::new(Role::Collector, "cassandra", &flags);
    let grpc = json!({
        "endpoint": "0.0.0.0:15250",
        "max_recv_msg_size_mib": 5,
        "tls": { "cert_file": "/tls.crt", "key_file": "/tls.key", "min_version": "1.3" },
    });
    assert_eq!(case.at("/receivers/jaeger/protocols/grpc"), grpc);
    assert_eq!(
        case.at("/receivers/jaeger/protocols/thrift_http/endpoint"),
        "[::1]:15268"
    );
    assert_eq!(
        case.at("/service/pipelines/traces/receivers"),
        json!(["jaeger"])
    );
    let ports = case.translate().unwrap().ports;
    let numbers: Vec<_> = ports.iter().map(|port| port.number).collect();
    assert_eq!(numbers, [15250, 15268, 6831, 6832, 5778, 5779, 13133, 8888]);
}

#[test]
fn indices_keep_their_names() {
    let store =
        |flags: &[&str]| Case::new(Role::Collector, "elasticsearch", flags).store("primary");
    assert_eq!(store(&[]), json!({}));

    let hourly = json!({ "date_layout": "2006-01-02-15", "rollover_frequency": "hour" });
    assert_eq!(
        store(&["es.index-rollover-frequency-spans=hour"])["indices"],
        json!({ "spans": { "rotation": { "periodic": hourly } } })
    );
    assert_eq!(
        store(&["es.index-date-separator="])["indices"]["dependencies"]["rotation"]["periodic"],
        json!({ "date_layout": "20060102", "rollover_frequency": "day" })
    );

    let manual = store(&["es.use-aliases=true"]);
    let auto = store(&[
        "es.use-aliases=true",
        "es.use-ilm=true",
        "es.max-span-age=9h",
    ]);
    for index in ["spans", "services", "dependencies", "sampling"] {
        let rotation = |store: &Value| store["indices"][index]["rotation"].clone();
        assert_eq!(rotation(&manual), json!({ "manual_rollover": {} }));
        assert_eq!(rotation(&auto), json!({ "auto_rollover": {} }));
    }
    assert_eq!(manual["max_span_age"], "438000h");
    assert_eq!(auto["max_span_age"], "9h");
    assert_eq!(auto["create_mappings"], false);
}

#[test]
fn an_elasticsearch_archive_keeps_its_index_and_the_primarys_credentials() {
    let mut flags = vec!["es-archive.enabled=true", "es.index-prefix=prod"];
    let case = |role, flags: &[&str]| {
        Case::new(role, "elasticsearch", flags).with_variables(&["ES_PASSWORD"])
    };
    let aliases = |flags: &[&str]| {
        let archive = case(Role::Query, flags).store("archive");
        assert_eq!(archive["auth"]["basic"]["password"], "${env:ES_PASSWORD}");
        archive["indices"]["spans"]["rotation"]["manual_rollover"].clone()
    };
    let index = "prod-jaeger-span-archive";
    assert_eq!(
        aliases(&flags),
        json!({ "read_alias": index, "write_alias": index })
    );
    flags.extend([
        "es-archive.use-aliases=true",
        "es-archive.index-prefix=old-",
    ]);
    assert_eq!(
        aliases(&flags),
        json!({
            "read_alias": "old-jaeger-span-archive-read",
            "write_alias": "old-jaeger-span-archive-write",
        })
    );
    assert_eq!(
        case(Role::Query, &flags).at("/extensions/jaeger_query/storage"),
        json!({ "traces": "primary", "traces_archive": "archive" })
    );

    let collector = case(Role::Collector, &flags);
    assert_eq!(collector.store("archive"), Value::Null);
    assert_eq!(collector.listed(), NONE);
}

#[test]
fn a_cassandra_archive_shares_the_servers() {
    let flags = [
        "cassandra-archive.enabled=true",
        "cassandra-archive.keyspace=old",
        "cassandra.servers=db",
        "cassandra.username=me",
    ];
    assert_eq!(
        Case::new(Role::Query, "cassandra", &flags).store("archive"),
        json!({
            "connection": { "servers": ["db"], "tls": { "insecure": true } },
            "schema": { "keyspace": "old" },
        })
    );
}

#[test]
fn the_simple_stores() {
    let case = |storage, flags: &[&str]| Case::new(Role::AllInOne, storage, flags);
    let limited = case("memory", &["memory.max-traces=1", "memory.max-traces=2"]);
    assert_eq!(limited.store("primary"), json!({ "max_traces": 2 }));
    let unlimited = case("memory", &["memory.max-traces=0"]);
    assert_eq!(unlimited.store("primary")["max_traces"], 1_000_000);
    assert_eq!(unlimited.listed(), ["memory.max-traces"]);

    let flags = ["badger.ephemeral=false", "badger.directory-key=/k"];
    assert_eq!(
        case("badger", &flags).store("primary"),
        json!({
            "directories": { "keys": "/k", "values": "/go/bin/data/values" },
            "ephemeral": false,
        })
    );
    assert_eq!(
        case("grpc", &["grpc-storage.server=db:17271"]).store("primary"),
        json!({ "endpoint": "db:17271", "tls": { "insecure": true } })
    );
}

#[test]
fn queries_keep_their_guards() {
    let flags = [
        "multi-tenancy.enabled=true",
        "query.additional-headers=Vary: Origin",
        "query.additional-headers=vary:Accept",
        "query.bearer-token-propagation=true",
    ];
    let case = Case::new(Role::Query, "elasticsearch", &flags);
    let query = case.at("/extensions/jaeger_query");
    assert_eq!(query["multi_tenancy"], json!({ "enabled": true }));
    assert_eq!(
        query["http"]["response_headers"],
        json!({ "vary": "Origin, Accept" })
    );
    assert_eq!(query["bearer_token_propagation"], true);
    assert_eq!(
        case.store("primary")["auth"],
        json!({ "bearer_token": { "from_context": true } })
    );
    assert_eq!(case.listed(), NONE);
}

#[test]
fn an_option_whose_loss_would_cost_spans_or_protection_is_refused_unless_it_is_idle() {
    for (role, option, active, idle) in [
        (Role::AllInOne, "multi-tenancy.enabled", "true", "false"),
        (Role::Collector, "multi-tenancy.enabled", "1", "0"),
        (Role::Collector, "downsampling.ratio", "0.1", "1.0"),
        (Role::Ingester, "downsampling.ratio", "0", "1"),
        (Role::Collector, "collector.tags", "region=eu", ""),
        (Role::Query, "admin.http.tls.enabled", "true", "false"),
        (Role::Ingester, "es.sniffer-tls-enabled", "true", "false"),
        (
            Role::Query,
            "es-archive.sniffer-tls-enabled",
            "true",
            "false",
        ),
        (Role::Collector, "span-storage.type", "kafka", ""),
        (Role::Query, "config-file", "/etc/jaeger.yaml", ""),
    ] {
        let case = |value| {
            Case::new(role, "elasticsearch", &[format!("{option}={value}")])
                .streaming(option == "multi-tenancy.enabled")
        };
        let refusal = case(active).refusal();
        assert!(
            refusal.contains(&format!(".options.{option}: has no equivalent")),
            "{refusal}"
        );
        assert_eq!(case(idle).listed(), NONE, "{option}");
    }
    let with = |variable| Case::new(Role::Collector, "cassandra", NONE).with_variables(&[variable]);
    assert!(
        with("DOWNSAMPLING_RATIO")
            .refusal()
            .contains("remove it from the Secret")
    );
    assert_eq!(with("SPAN_STORAGE_TYPE").listed(), NONE);
}

#[test]
fn variables_give_options_unless_a_flag_does() {
    let flags = ["es.username=flag", "es.index-prefix=$(ES_STAGE)-$(UNSET)"];
    let case = Case::new(Role::Collector, "elasticsearch", &flags).with_variables(&[
        "ES_BULK_ACTIONS",
        "ES_SERVER_URLS",
        "ES_STAGE",
        "ES_TLS_ENABLED",
        "ES_USERNAME",
        "UNRELATED",
    ]);
    assert_eq!(
        case.store("primary"),
        json!({
            "auth": { "basic": { "username": "flag" } },
            "indices": { "index_prefix": "${env:ES_STAGE}-$$(UNSET)" },
            "server_urls": "${env:ES_SERVER_URLS}",
        })
    );
    assert_eq!(case.listed(), ["ES_BULK_ACTIONS"]);
}

#[test]
fn the_prometheus_url_is_the_flags_then_the_fields_then_the_secrets() {
    let url = |flags: &[&str], field: &str| {
        Case::new(Role::Query, "cassandra", flags)
            .with_variables(&["PROMETHEUS_SERVER_URL"])
            .with_metrics(json!({ "type": "prometheus", "server-url": field }))
            .at("/extensions/jaeger_storage/metric_backends/metrics/prometheus/endpoint")
    };
    assert_eq!(url(&["prometheus.server-url=flag"], "field"), "flag");
    assert_eq!(url(&[], "field"), "field");
    assert_eq!(url(&[], ""), "${env:PROMETHEUS_SERVER_URL}");
}

#[test]
fn credentials_stay_out_of_the_file() {
    let flags = [
        "es.password=hunter2",
        "es.server-urls=https://me:hunter2@a,https://b",
    ];
    let new = Case::new(Role::Query, "elasticsearch", &flags)
        .with_metrics(json!({ "type": "prometheus", "server-url": "http://me:hunter2@p" }))
        .translate()
        .unwrap();
    assert!(!new.config.contains("hunter2"), "{}", new.config);
    assert_eq!(new.env.len(), 3);
    for (name, value) in &new.env {
        assert!(value.contains("hunter2"));
        assert!(new.config.contains(&format!("${{env:{name}}}")));
    }
}

#[test]
fn a_refusal_names_the_option_and_not_its_value() {
    let case = |storage, flags: &[&str]| Case::new(Role::AllInOne, storage, flags);
    let es = |flags: &[&str]| case("elasticsearch", flags);
    let mut in_storage = es(&["es.timeout=hunter2"]);
    in_storage.storage.options = json!({ "es.timeout": "hunter2" }).try_into().unwrap();
    let cases = [
        in_storage,
        es(&["es.num-shards=hunter2"]),
        es(&["es.sniffer=hunter2"]),
        es(&["es.version=6"]),
        es(&["es.username=me", "es.token-file=/token"]),
        es(&["es.username=me", "query.bearer-token-propagation=true"]),
        es(&[]).with_variables(&["ES_USE_ALIASES"]),
        es(&["log-level=hunter2"]),
        es(&["query.additional-headers=hunter2"]),
        es(&["query.http-server.host-port=hunter2"]),
        es(&["query.http-server.host-port=:8888"]),
        es(&["query.http.tls.enabled=true"]),
        es(&[]).with_metrics(json!({ "type": "hunter2" })),
        case("grpc-plugin", &["grpc-storage-plugin.binary=/plugin/x"]),
        case("kafka", &[]),
    ];
    let refusals = cases.map(|case| case.refusal()).join("\n");
    assert!(!refusals.contains("hunter2"), "{refusals}");
    insta::assert_snapshot!(refusals);
}
