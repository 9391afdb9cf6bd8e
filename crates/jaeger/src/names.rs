//! How the operator fits names into Kubernetes' limits, and what Kubernetes accepts.

/// The volume with a client's certificate for Elasticsearch.
pub const CERTIFICATE_VOLUME: &str = "certs";

/// On the query Service: has OpenShift make the Secret that it names.
pub const CERTIFICATE_REQUEST: &str = "service.alpha.openshift.io/serving-cert-secret-name";

/// Ends the name of a Secret with escaped copies of variables. No other Secret's name can end so.
pub const ESCAPED_SUFFIX: &str = ".escaped";

pub const PROXY_CONTAINER: &str = "oauth-proxy";

/// What the flag with the secret that signs session cookies starts with.
pub const COOKIE_FLAG: &str = "--cookie-secret=";

/// The longest DNS label, and so the longest label value, Service name or volume name.
pub const MAX_LABEL: usize = 63;
const MAX_SUBDOMAIN: usize = 253;

/// `name-suffix`, with the end of `name` dropped until it fits in `limit` bytes.
pub fn shorten(name: &str, suffix: &str, limit: usize) -> String {
    let kept = cut(name, limit.saturating_sub(suffix.len() + 1));
    trim(&format!("{kept}-{suffix}")).into()
}

/// `name-suffix` as a DNS label.
pub fn dns_label(name: &str, suffix: &str) -> String {
    to_dns(&shorten(name, suffix, MAX_LABEL))
}

/// `name` in the alphabet of DNS labels, which start and end with a letter or digit.
pub fn to_dns(name: &str) -> String {
    let last = name.chars().count().saturating_sub(1);
    let fit = |(index, c): (usize, char)| match c {
        _ if c.is_ascii_alphanumeric() => c.to_ascii_lowercase(),
        _ if index == 0 || index == last => 'a',
        _ => '-',
    };
    name.chars().enumerate().map(fit).collect()
}

/// As much of `name` as a label value can hold.
pub fn label_value(name: &str) -> String {
    trim(cut(name, MAX_LABEL)).into()
}

/// The variable that gives Jaeger 1 an option which no flag does: `ES_PASSWORD` for `es.password`.
pub fn variable_of(option: &str) -> String {
    option
        .to_ascii_uppercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// The first `limit` bytes of `text`.
pub fn cut(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| !c.is_ascii_alphanumeric())
}

/// Whether most kinds accept `name`.
pub fn is_subdomain(name: &str) -> bool {
    name.len() <= MAX_SUBDOMAIN
        && !name.contains(|c: char| c.is_ascii_uppercase())
        && name.split('.').all(|part| is_word(part, "-"))
}

/// Whether a Service can have `name`.
pub fn is_service_name(name: &str) -> bool {
    name.len() <= MAX_LABEL
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.contains('.')
        && is_subdomain(name)
}

/// Whether `key` can be the key of a label.
pub fn is_label_key(key: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && is_label_value(name);
    match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_name(name),
        None => is_name(key),
    }
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || value.len() <= MAX_LABEL && is_word(value, "-_.")
}

/// Letters and digits, with any of `punctuation` between them.
fn is_word(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && trim(text) == text && text.chars().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_keeps_the_suffix() {
        assert_eq!(shorten("traces", "query", 63), "traces-query");
        assert_eq!(shorten("traces", "query", 9), "tra-query");
        assert_eq!(shorten("traces", "query", 6), "query");
        assert_eq!(dns_label("eu.traces", "query"), "eu-traces-query");
        assert_eq!(to_dns(cut("eu.traces-1", 10)), "eu-tracesa");
    }

    #[test]
    fn a_cut_label_value_ends_in_a_letter_or_digit() {
        let name = "n".repeat(62);
        assert_eq!(label_value(&format!("{name}xy")), format!("{name}x"));
        assert_eq!(label_value(&format!("{name}-query")), name);
    }

    #[test]
    fn label_keys_have_an_optional_dns_prefix() {
        for key in ["team", "Team_1.a", "example.test/team"] {
            assert!(is_label_key(key), "{key}");
        }
        for key in [
            "",
            "/team",
            "example.test/",
            "Example.test/team",
            "a/b/c",
            "-team",
            "a b",
        ] {
            assert!(!is_label_key(key), "{key}");
        }
    }
}
