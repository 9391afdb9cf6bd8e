//! What must hold for any options, checked against models of the kubelet and the Collector.

use std::collections::BTreeMap;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    test_runner::RngSeed,
};
use serde_json::Value;

use super::{Case, Role, escape, needs_escaping};

type Env = BTreeMap<String, String>;

/// Options that take any text. Some have a key for some roles, and some for none.
const OPTIONS: &[&str] = &[
    "badger.directory-key",
    "cassandra.keyspace",
    "cassandra.password",
    "cassandra.tls.ca",
    "collector.queue-size",
    "es.index-prefix",
    "es.password",
    "es.send-get-body-as",
    "es.tls.ca",
    "kafka.consumer.group-id",
    "kafka.consumer.plaintext.password",
    "kafka.producer.kerberos.password",
    "kafka.producer.topic",
    "query.base-path",
    "sampling.strategies-file",
    "unheard-of",
];

/// What means something to one of the three programs that read a value.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "$", "$$", "$(", ")", "${", "}", "$(A)", "$(b-c)", "$(UNSET)", "${env:A}", "'", "\"", "\\",
    ": ", " #", " ", "\t", "\n", "\r", "\u{7}", "\u{85}", "\u{2028}", "\u{feff}", "é", "=", ",",
    "- ", "null", "0x1f", "2006-01-02",
];

fn texts() -> impl Strategy<Value = String> {
    vec(select(FRAGMENTS), 1..6).prop_map(|fragments| fragments.concat())
}

fn roles() -> impl Strategy<Value = Role> {
    select(vec![
        Role::AllInOne,
        Role::Collector,
        Role::Ingester,
        Role::Query,
    ])
}

fn kubelet(text: &str, env: &Env) -> String {
    let Some(first) = text.chars().next() else {
        return String::new();
    };
    let (output, length) = match text.find(')') {
        _ if text.starts_with("$$") => ("$", 2),
        Some(end) if text.starts_with("$(") => {
            let value = env.get(&text[2..end]);
            (value.map_or(&text[..=end], String::as_str), end + 1)
        }
        _ => (&text[..first.len_utf8()], first.len_utf8()),
    };
    output.to_owned() + &kubelet(&text[length..], env)
}

/// Expands the first reference until there is none, or it is escaped; then unescapes.
fn collector(text: &str, env: &Env) -> String {
    let mut start = 0;
    for (end, _) in text.match_indices('}') {
        if let Some(open) = text[start..end].rfind("${").map(|open| start + open) {
            let dollars = open - text[..open].trim_end_matches('$').len();
            if dollars % 2 == 1 {
                break;
            }
            let name = text[open + 2..end].strip_prefix("env:").unwrap();
            assert!(!name.contains('-'), "the Collector refuses {name}");
            return collector(&text.replace(&text[open..=end], &env[name]), env);
        }
        start = end + 1;
    }
    text.replace("$$", "$")
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(members) => members.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn jaeger_2_sees_what_jaeger_1_saw_or_the_option_is_listed(
        role in roles(),
        streams in any::<bool>(),
        storage in select(vec!["memory", "badger", "cassandra", "elasticsearch"]),
        authentication in select(vec!["none", "plaintext", "kerberos"]),
        options in btree_map(select(OPTIONS), texts(), 0..OPTIONS.len()),
        first in select(vec!["first", "fir$t", "f$$t", "f$$$t", "${env:A}", "f$${x}t", "$(b-c)"]),
        second in select(vec!["second", "$$", "${x}"]),
    ) {
        let flags = options.iter().map(|(name, text)| format!("{name}={text}"));
        let mut flags: Vec<_> = flags.collect();
        for side in ["producer", "consumer"] {
            flags.push(format!("kafka.{side}.authentication={authentication}"));
        }
        let case = Case::new(role, storage, &flags).streaming(streams);
        let mut case = case.with_variables(&["A", "b-c"]);
        let secret = Env::from([("A".into(), first.into()), ("b-c".into(), second.into())]);
        let misread = secret.keys().filter(|name| needs_escaping(&secret[*name]));
        case.needing_escape = misread.cloned().collect();
        let new = case.translate().unwrap();
        // Go's parser refuses these, or takes them for line breaks.
        let unsafe_in_yaml = ['\r', '\u{7}', '\u{85}', '\u{2028}', '\u{feff}'];
        prop_assert!(!new.config.contains(unsafe_in_yaml), "{:?}", new.config);

        let mut from_secrets = secret.clone();
        from_secrets.extend(new.escaped.iter().map(|name| (name.clone(), escape(&secret[name]))));
        let mut env = from_secrets.clone();
        for (name, value) in new.env {
            env.insert(name, kubelet(&value, &from_secrets));
        }
        let config: Value = serde_saphyr::from_str(&new.config).unwrap();
        let written = strings(&config);
        let mut seen: Vec<_> = written.iter().map(|text| collector(text, &env)).collect();
        for (name, text) in options {
            if new.without_equivalent.contains(name) {
                continue;
            }
            let expected = kubelet(&text, &secret);
            let place = seen.iter().position(|text| *text == expected);
            prop_assert!(place.is_some(), "{name}: {expected:?} is not in {seen:?}");
            seen.swap_remove(place.unwrap());
        }
    }
}
