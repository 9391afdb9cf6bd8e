//! The settings of Tekton Results.

use std::sync::LazyLock;

use fleetward_driver::labels::LabelSelector;
use regex_lite::Regex;

use super::{
    common::MAX,
    field::{
        Field,
        Type::{self, Bool, Group, Integer, Matching, Text},
        field,
    },
};

const PORT: Type = Integer(1, 65535);
const DURATION: Type = Matching(is_duration, "a duration, such as 90s or 1h30m");

/// As Go reads one.
fn is_duration(text: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)$").expect("it is valid")
    });
    PATTERN.is_match(text)
}

/// The API server gets each as a variable, named in capitals.
#[rustfmt::skip]
pub const API: &[Field] = &[
    field("auth_disable", Bool, "Whether the API lets anyone do anything."),
    field("auth_impersonate", Bool, "Whether the API honours impersonation."),
    field("db_enable_auto_migration", Bool, "Whether the API migrates the database's schema."),
    field("db_host", Text, "The database's host."),
    field("db_name", Text, "The database's name."),
    field("db_port", PORT, "The database's port."),
    field("db_secret_name", Text, "The Secret with the database's login, in place of a generated one."),
    field("db_secret_password_key", Text, "The key of the password there, if it is not POSTGRES_PASSWORD."),
    field("db_secret_user_key", Text, "The key of the user there, if it is not POSTGRES_USER."),
    field("db_sslmode", Text, "PostgreSQL's sslmode."),
    field("db_sslrootcert", Text, "The file with the database's authority."),
    field("gcs_bucket_name", Text, "The bucket for logs in Google Cloud Storage."),
    field("gcs_creds_secret_key", Text, "The key of its credentials."),
    field("gcs_creds_secret_name", Text, "The Secret with its credentials."),
    field("is_external_db", Bool, "Whether the database runs elsewhere, so that none is installed.").or("false"),
    field("log_level", Text, "How much the API logs."),
    field("logging_plugin_api_url", Text, "The URL of the store that logs are forwarded to."),
    field("logging_plugin_ca_cert", Text, "That store's authority."),
    field("logging_plugin_forwarder_delay_duration", Integer(0, MAX), "How many minutes logs may take to get there."),
    field("logging_plugin_multipart_regex", Text, "The pattern of a log's parts there."),
    field("logging_plugin_namespace_key", Text, "The label that holds the namespace there."),
    field("logging_plugin_proxy_path", Text, "The path of its API."),
    field("logging_plugin_query_limit", Integer(0, MAX), "The most lines of one query."),
    field("logging_plugin_query_params", Text, "Further parameters of each query."),
    field("logging_plugin_static_labels", Text, "The labels that each query asks for."),
    field("logging_plugin_tls_verification_disable", Bool, "Whether its certificate goes unchecked.").or("false"),
    field("logging_plugin_token_path", Text, "The file with the token for it."),
    field("logging_pvc_name", Text, "The claim that is mounted at logs_path."),
    field("logs_api", Bool, "Whether the API serves logs."),
    field("logs_buffer_size", Integer(0, MAX), "The bytes in a chunk of a log."),
    field("logs_path", Text, "Where logs are stored."),
    field("logs_type", Text, "What stores logs, such as File, S3, GCS or Loki."),
    field("prometheus_histogram", Bool, "Whether metrics have histograms."),
    field("prometheus_port", PORT, "The port of the API's metrics."),
    field("secret_name", Text, "The Secret with the S3_ variables."),
    field("server_port", PORT, "The API's port."),
    field("storage_emulator_host", Text, "The address of an emulator of Google Cloud Storage."),
];

/// The watcher gets each as a flag.
#[rustfmt::skip]
pub const WATCHER: &[Field] = &[
    field("check_owner", Bool, "Whether a run that has an owner is kept in the cluster."),
    field("completed_run_grace_period", Matching(|it| is_duration(it.strip_prefix('-').unwrap_or(it)), "a duration, such as 2h or -1s"), "How long a stored run stays in the cluster."),
    field("disable_crd_update", Bool, "Whether runs go without the watcher's annotations."),
    field("disable_storing_incomplete_runs", Bool, "Whether runs are stored only once they end."),
    field("dynamic_reconcile_timeout", DURATION, "The deadline of one reconcile."),
    field("forward_buffer", DURATION, "How long the forwarding of a run's logs is given."),
    field("label_selector", Matching(|it| it != "*" && it.parse::<LabelSelector>().is_ok(), "a label selector"), "The runs that may be deleted once stored."),
    field("logs_api", Bool, "Whether the watcher sends logs."),
    field("logs_timestamps", Bool, "Whether those have timestamps."),
    field("requeue_interval", DURATION, "How long it waits before it looks at a run again."),
    field("store_deadline", DURATION, "How long a run's deletion waits for it to be stored."),
    field("store_event", Bool, "Whether runs' Events are stored."),
    field("summary_annotations", Text, "The annotations that go into a summary."),
    field("summary_labels", Text, "The labels that go into a summary."),
    field("update_log_timeout", DURATION, "The deadline for storing a log."),
];

#[rustfmt::skip]
pub(super) const OTHERS: &[Field] = &[
    field("watcher", Group(&[WATCHER]), "The flags of the watcher."),
    field("loki_stack_name", Text, "The LokiStack that has the logs."),
    field("loki_stack_namespace", Text, "Its namespace."),
    field("route_enabled", Bool, "For OpenShift. It has no effect."),
    field("route_host", Text, "For OpenShift. It has no effect."),
    field("route_path", Text, "For OpenShift. It has no effect."),
    field("route_tls_termination", Text, "For OpenShift. It has no effect."),
    field("tls_hostname_override", Text, "It has no effect."),
];
