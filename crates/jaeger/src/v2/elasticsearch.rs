//! The Elasticsearch backend, set up to use the indices that Jaeger 1 used.

use fleetward_driver::Invalid;
use serde_json::{Value, json};

use super::{
    mapping::{Kind, Row},
    options::Options,
    text::Text,
    tls,
};

const PRIMARY: &str = "es.";
pub const ARCHIVE: &str = "es-archive.";

const INDICES: [&str; 4] = ["spans", "services", "dependencies", "sampling"];

/// Behind an alias Jaeger 1 found a trace of any age, by looking back fifty years.
const ANY_AGE: &str = "438000h";

const PROPAGATION: &str = "query.bearer-token-propagation";

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("bulk.flush-interval",             "bulk_processing.flush_interval", Kind::Duration),
    ("bulk.size",                       "bulk_processing.max_bytes",      Kind::Integer),
    ("bulk.workers",                    "bulk_processing.workers",        Kind::Count),
    ("create-index-templates",          "create_mappings",                Kind::Switch),
    ("http-compression",                "http_compression",               Kind::Switch),
    ("index-prefix",                    "indices.index_prefix",           Kind::Text),
    ("log-level",                       "log_level",                      Kind::OneOf(&["debug", "info", "error"])),
    ("max-doc-count",                   "max_doc_count",                  Kind::Count),
    ("max-span-age",                    "max_span_age",                   Kind::Duration),
    ("password",                        "auth.basic.password",            Kind::Password),
    ("password-file",                   "auth.basic.password_file",       Kind::Text),
    // Jaeger 1 spells these three so.
    ("prioirity-dependencies-template", "indices.dependencies.priority",  Kind::Count),
    ("prioirity-service-template",      "indices.services.priority",      Kind::Count),
    ("prioirity-span-template",         "indices.spans.priority",         Kind::Count),
    ("remote-read-clusters",            "remote_read_clusters",           Kind::List),
    ("server-urls",                     "server_urls",                    Kind::Urls),
    ("service-cache-ttl",               "service_cache_ttl",              Kind::Duration),
    ("sniffer",                         "sniffing.enabled",               Kind::Switch),
    ("tags-as-fields.all",              "tags_as_fields.all",             Kind::Switch),
    ("tags-as-fields.config-file",      "tags_as_fields.config_file",     Kind::Text),
    ("tags-as-fields.dot-replacement",  "tags_as_fields.dot_replacement", Kind::Text),
    ("tags-as-fields.include",          "tags_as_fields.include",         Kind::Text),
    ("timeout",                         "query_timeout",                  Kind::Duration),
    ("token-file",                      "auth.bearer_token.file_path",    Kind::Text),
    ("username",                        "auth.basic.username",            Kind::Text),
];

/// The rows for each of the [`INDICES`].
const PER_INDEX: &[Row] = &[
    ("num-replicas", "replicas", Kind::Count),
    ("num-shards", "shards", Kind::Count),
];

/// What Jaeger 1's archive took from the primary store.
const INHERITED: &[&str] = &[
    "index-prefix",
    "password",
    "remote-read-clusters",
    "sniffer",
    "tags-as-fields.all",
    "tags-as-fields.config-file",
    "tags-as-fields.include",
    "username",
];

/// The rotation of aliases that the rollover jobs move.
const MANUAL: &str = "manual_rollover";
/// The rotation of aliases that an index lifecycle policy moves.
const AUTO: &str = "auto_rollover";

/// The rotation of a store's indices, if aliases stand for them.
fn rollover(options: &mut Options<'_>, prefix: &str) -> Result<Option<&'static str>, Invalid> {
    let aliases = options.is_on(&format!("{prefix}use-aliases"))?;
    let policy = options.is_on(&format!("{prefix}use-ilm"))?;
    Ok(policy.then_some(AUTO).or(aliases.then_some(MANUAL)))
}

pub fn primary(options: &mut Options<'_>) -> Result<Value, Invalid> {
    let rollover = rollover(options, PRIMARY)?;
    let mut store = store(options, PRIMARY, rollover)?;
    let Some(rollover) = rollover else {
        name_by_date(options, &mut store)?;
        return Ok(store);
    };
    for index in INDICES {
        store["indices"][index]["rotation"][rollover] = json!({});
    }
    look_back_to_any_age(&mut store);
    Ok(store)
}

/// Jaeger 2 would give an archive dated indices like any store, so Jaeger 1's are named as aliases.
pub fn archive(options: &mut Options<'_>) -> Result<Value, Invalid> {
    options.fall_back(ARCHIVE, PRIMARY, INHERITED);
    let rollover = rollover(options, ARCHIVE)?;
    let mut store = store(options, ARCHIVE, rollover)?;

    let mut prefix = options.text("es-archive.index-prefix").unwrap_or_default();
    if prefix.known() != Some("") && !prefix.ends_with('-') {
        prefix.push("-");
    }
    let rotation = rollover.unwrap_or(MANUAL);
    for (index, base) in [("spans", "span"), ("services", "service")] {
        for access in ["read", "write"] {
            let mut alias = prefix.clone();
            alias.push(&format!("jaeger-{base}-archive"));
            if rollover.is_some() {
                alias.push(&format!("-{access}"));
            }
            store["indices"][index]["rotation"][rotation][format!("{access}_alias")] =
                options.value(&format!("{ARCHIVE}{base}-{access}"), &alias, Kind::Text)?;
        }
    }
    look_back_to_any_age(&mut store);
    Ok(store)
}

fn store(
    options: &mut Options<'_>,
    prefix: &str,
    rollover: Option<&str>,
) -> Result<Value, Invalid> {
    let mut store = json!({});
    options.apply(prefix, ROWS, &mut store)?;
    for index in INDICES {
        let mut settings = json!({});
        options.apply(prefix, PER_INDEX, &mut settings)?;
        for (key, value) in settings.as_object().into_iter().flatten() {
            store["indices"][index][key] = value.clone();
        }
    }
    let versions = [("0", 0), ("7", 7), ("8", 8), ("9", 9)];
    if let Some(version) = options.choice(&format!("{prefix}version"), &versions)? {
        store["version"] = version.into();
    }
    if rollover == Some(AUTO) {
        // They would replace the templates that attach the policy, so Jaeger 1 made none either.
        store["create_mappings"] = false.into();
    }
    tls::http_client(options, prefix, &mut store)?;

    let propagates = options.container.role.serves_queries() && options.is_on(PROPAGATION)?;
    if propagates {
        store["auth"]["bearer_token"]["from_context"] = true.into();
    }
    if store["auth"]["basic"].is_object() && store["auth"]["bearer_token"].is_object() {
        let token_file = format!("{prefix}token-file");
        let name = if propagates { PROPAGATION } else { &token_file };
        let problem = "cannot be combined with a username or password in Jaeger 2";
        return Err(options.invalid(name, problem));
    }
    Ok(store)
}

/// Spells out the dates in index names, unless they are Jaeger 2's default: by day, with dashes.
fn name_by_date(options: &mut Options<'_>, store: &mut Value) -> Result<(), Invalid> {
    const SEPARATOR: &str = "es.index-date-separator";
    let separator = options.parsed(SEPARATOR, |separator| Ok(separator.to_owned()))?;
    let separator = separator.as_deref().unwrap_or("-");
    for (index, option) in [
        ("spans", Some("spans")),
        ("services", Some("services")),
        ("dependencies", None),
        ("sampling", Some("adaptive-sampling")),
    ] {
        let hourly = match option {
            Some(option) => {
                let name = format!("es.index-rollover-frequency-{option}");
                options.choice(&name, &[("day", false), ("hour", true)])? == Some(true)
            }
            None => false,
        };
        // Go's layouts write the parts of one particular time.
        let (frequency, parts) = match (hourly, separator) {
            (false, "-") => continue,
            (false, _) => ("day", &["2006", "01", "02"][..]),
            (true, _) => ("hour", &["2006", "01", "02", "15"][..]),
        };
        let layout = Text::of_literal(&parts.join(separator));
        store["indices"][index]["rotation"]["periodic"] = json!({
            "date_layout": options.value(SEPARATOR, &layout, Kind::Text)?,
            "rollover_frequency": frequency,
        });
    }
    Ok(())
}

fn look_back_to_any_age(store: &mut Value) {
    if store["max_span_age"].is_null() {
        store["max_span_age"] = ANY_AGE.into();
    }
}
