//! Warns of bad values in the variables that the SDK reads itself, and passes over in silence.

use reqwest::header::{HeaderName, HeaderValue};

use crate::variables::{MAX_NUMBER, Variable, Variables};

pub(super) fn warn_of(variables: &Variables) {
    for (name, unit) in [
        ("OTEL_BSP_EXPORT_TIMEOUT", "milliseconds"),
        ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "attributes"),
        ("OTEL_SPAN_EVENT_COUNT_LIMIT", "events"),
        ("OTEL_SPAN_LINK_COUNT_LIMIT", "links"),
    ] {
        variables.first_valid(variables.get(name), |it| it.number(0..=MAX_NUMBER, unit));
    }
    variables.first_valid(variables.otlp("COMPRESSION"), |it| {
        let refusal = || it.invalid("expected none, since spans are sent uncompressed");
        it.is("none").then_some(()).ok_or_else(refusal)
    });
    if let Some(headers) = variables.otlp("HEADERS").next() {
        warn_of_entries(variables, headers, |name, value| {
            HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
        });
    }
    if let Some(attributes) = variables.get("OTEL_RESOURCE_ATTRIBUTES") {
        warn_of_entries(variables, attributes, |_, _| true);
    }
}

/// Names an entry by its number, since a header's value is often a secret.
fn warn_of_entries(variables: &Variables, list: Variable<'_>, is_valid: fn(&str, &str) -> bool) {
    for (number, entry) in (1..).zip(list.value.split_terminator(',')) {
        let pair = entry.split_once('=');
        if !pair.is_some_and(|(name, value)| is_valid(name.trim(), value.trim())) {
            variables.warn(format!(
                "cannot use entry {number} of {}: expected name=value; it is ignored",
                list.name
            ));
        }
    }
}
