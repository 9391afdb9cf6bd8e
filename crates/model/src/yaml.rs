//! Reads YAML or JSON that people wrote. It may hold secrets, so no error quotes a value.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, Location, MessageFormatter,
    UserMessageFormatter, budget::BudgetBreach, granit_parser::ErrorKind,
};

/// How one kind of file is read. Its size is measured with aliases expanded.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    /// Whose rules apply.
    pub dialect: Dialect,
    /// Keys count too.
    pub max_values: usize,
    /// Of all keys and values together.
    pub max_bytes: usize,
    /// The parser recurses, so this many levels must fit the caller's stack.
    pub max_depth: usize,
}

/// The rules on which readers of YAML differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// As in kubectl: the last of two equal keys wins, and `0644` is octal.
    Kubectl,
    /// For Fleetward's own formats: two equal keys are an error.
    Strict,
}

/// What is wrong with a text, and where.
#[derive(Debug, thiserror::Error)]
pub struct InvalidYaml {
    pub(crate) location: Option<Location>,
    pub(crate) problem: String,
}

impl fmt::Display for InvalidYaml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(at) = self.location {
            write!(f, "line {}, column {}: ", at.line(), at.column())?;
        }
        f.write_str(&self.problem)
    }
}

impl Reader {
    /// The documents in `text` that are not empty.
    pub fn documents<T: DeserializeOwned>(&self, text: &str) -> Result<Vec<T>, InvalidYaml> {
        let options = serde_saphyr::options! {
            legacy_octal_numbers: self.dialect == Dialect::Kubectl,
            duplicate_keys: match self.dialect {
                Dialect::Kubectl => DuplicateKeyPolicy::LastWins,
                Dialect::Strict => DuplicateKeyPolicy::Error,
            },
            with_snippet: false,
            // Only the expanded size counts: every item of a long list may share one anchor.
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * self.max_values },
            budget: serde_saphyr::budget! {
                max_documents: usize::MAX,
                max_events: usize::MAX,
                max_aliases: usize::MAX,
                max_anchors: usize::MAX,
                max_merge_keys: usize::MAX,
                enforce_alias_anchor_ratio: false,
                max_nodes: self.max_values,
                max_total_scalar_bytes: self.max_bytes,
                max_depth: self.max_depth,
            },
        };
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| InvalidYaml {
            location: error.location(),
            problem: self.describe(&error),
        })
    }

    /// Passes on only those of the parser's messages that quote no value and do not speak of Rust.
    fn describe(&self, error: &Error) -> String {
        let too_deep = || format!("nested more than {} levels deep", self.max_depth);
        match error {
            Error::AliasError { error, .. } => self.describe(error),
            Error::ExternalMessage { source, .. }
                if let ExternalMessageSource::Parser(syntax) = &**source =>
            {
                match syntax.kind() {
                    // Brackets meet the scanner's limit before they meet the budget's.
                    ErrorKind::RecursionLimitExceeded => too_deep(),
                    ErrorKind::UnexpectedCharacter { .. } => "unexpected character".into(),
                    kind => kind.to_string(),
                }
            }
            Error::Budget {
                breach: BudgetBreach::Depth { .. },
                ..
            } => too_deep(),
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => format!(
                "more than {} values or {} MiB, with aliases expanded",
                self.max_values,
                self.max_bytes >> 20
            ),
            Error::UnknownAnchor { .. } => {
                "an alias has no anchor; quote a value that starts with *".into()
            }
            Error::NonFiniteFloat { .. } => "Kubernetes has no infinity or NaN".into(),
            Error::NullIntoString { .. } => "a key has no value".into(),
            Error::InvalidScalar { ty: "u32", .. } => "expected a whole number, 0 or more".into(),
            Error::InvalidScalar { ty: "boolean", .. } => "expected true or false".into(),
            Error::DuplicateMappingKey { .. } => "duplicate key".into(),
            Error::SerdeUnknownVariant { expected, .. } => {
                format!("expected one of {}", expected.join(", "))
            }
            Error::SerdeUnknownField { field, .. }
                if ["apiVersion", "kind"].contains(&&**field) =>
            {
                "this is a Kubernetes object; give a plain file, such as a mounted ConfigMap's"
                    .into()
            }
            Error::SerdeUnknownField {
                field, expected, ..
            } => format!(
                "unknown field `{}`, expected one of {}",
                field.escape_debug(),
                expected.join(", ")
            ),
            Error::Eof { .. }
            | Error::Unexpected { .. }
            | Error::SerdeMissingField { .. }
            | Error::MergeValueNotMapOrSeqOfMaps { .. } => {
                UserMessageFormatter.format_message(error).into()
            }
            _ => "this value is not valid here".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Setting {
        Name(String),
        Count(u32),
        Enabled(bool),
    }

    fn read(dialect: Dialect, text: &str) -> Result<Vec<BTreeMap<String, Setting>>, InvalidYaml> {
        let reader = Reader {
            dialect,
            max_values: 100,
            max_bytes: 1 << 20,
            max_depth: 8,
        };
        reader.documents(text)
    }

    #[test]
    fn only_kubectl_lets_a_later_key_win() {
        let text = "a: {count: 1}\na: {count: 010}";
        assert_eq!(
            read(Dialect::Kubectl, text).unwrap()[0]["a"],
            Setting::Count(8)
        );
        let error = read(Dialect::Strict, text).unwrap_err();
        assert_eq!(error.to_string(), "line 2, column 1: duplicate key");
    }

    #[test]
    fn an_error_quotes_no_value_and_names_nothing_of_rust() {
        for (text, expected) in [
            ("a: {name: 'secret", "unclosed quote"),
            ("a: @secret", "unexpected character"),
            ("a: secret", "expected one of name, count, enabled"),
            ("a: {name: }", "a key has no value"),
            ("a: {count: secret}", "expected a whole number, 0 or more"),
            ("a: {enabled: secret}", "expected true or false"),
            ("a: {name: !!binary /w==}", "this value is not valid here"),
        ] {
            assert_eq!(read(Dialect::Strict, text).unwrap_err().problem, expected);
        }
    }
}
