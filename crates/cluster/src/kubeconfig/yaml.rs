//! Reads YAML or JSON that may hold secrets.

use fleetward_model::{is_too_deep, yaml_slip};
use serde::de::DeserializeOwned;
use serde_saphyr::{DuplicateKeyPolicy, Error};

use crate::text;

/// A cluster with its user and context takes about 30.
const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 64;

/// The documents in `text` that are not empty, each of which is `what`.
pub(crate) fn parse_yaml<T: DeserializeOwned>(text: &str, what: &str) -> Result<Vec<T>, String> {
    let options = serde_saphyr::options! {
        // As in kubectl.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        // Only the expanded size counts: every cluster may share one anchor.
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * MAX_VALUES },
        budget: serde_saphyr::budget! {
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: text::MAX_BYTES,
            max_depth: MAX_DEPTH,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| describe(&error, text, what))
}

/// In our own words, because the parser's quote the text.
fn describe(error: &Error, text: &str, what: &str) -> String {
    let mut cause = error;
    while let Error::AliasError { error, .. } = cause {
        cause = error;
    }
    match (cause, error.location()) {
        (_, Some(at)) if is_too_deep(cause) => {
            format!(
                "line {} is nested more than {MAX_DEPTH} levels deep",
                at.line()
            )
        }
        (Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. }, _) => format!(
            "it has more than {MAX_VALUES} values or {} MiB, with aliases expanded; split it",
            text::MAX_BYTES >> 20
        ),
        (_, Some(at)) => {
            let (line, column) = (at.line(), at.column());
            let slip = yaml_slip(text, line).map_or_else(String::new, |it| format!(": {it}"));
            format!("line {line}, column {column} is not valid in {what}{slip}")
        }
        (_, None) => "it is not valid YAML".into(),
    }
}
