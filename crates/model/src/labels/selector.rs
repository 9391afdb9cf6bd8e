//! Label selectors, in the syntax of `kubectl -l`.

use std::{collections::BTreeSet, str::FromStr};

use super::key::{Labels, check_key};

const MAX_BYTES: usize = 4096;

/// Requirements that must all hold. An empty text and `*` have none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    /// `None` is any value.
    values: Option<BTreeSet<String>>,
    is_negated: bool,
}

/// Why a text is no label selector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSelector(String);

impl LabelSelector {
    /// Whether it takes anything, whatever its labels.
    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    /// The keys that it asks about.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|it| &it.key)
    }

    /// Whether `labels` meet every requirement. As in Kubernetes, a label that is missing meets
    /// `!=` and `notin`.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|it| {
            let is_listed = |value| it.values.as_ref().is_none_or(|all| all.contains(value));
            labels.get(&it.key).is_some_and(is_listed) != it.is_negated
        })
    }
}

impl FromStr for LabelSelector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        if text.len() > MAX_BYTES {
            return Err(InvalidSelector(format!(
                "it is longer than {MAX_BYTES} bytes"
            )));
        }
        if matches!(text, "" | "*") {
            return Ok(Self::default());
        }
        let mut is_in_list = false;
        let terms = text.split(|c| {
            is_in_list = c == '(' || (is_in_list && c != ')');
            c == ',' && !is_in_list
        });
        let parse = |term: &str| {
            requirement(term.trim())
                .map_err(|why| InvalidSelector(format!("in {:?}: {why}", term.trim())))
        };
        terms.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(term: &str) -> Result<Requirement, String> {
    let (key, values, is_negated) = if let Some((head, list)) = term.split_once('(') {
        let list = list.strip_suffix(')').ok_or("the list must end with `)`")?;
        match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, word @ ("in" | "notin")] => (key, Some(list), word == "notin"),
            _ => return Err("expected `KEY in (…)` or `KEY notin (…)`".into()),
        }
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Some(value), true)
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, Some(value), false)
    } else if term
        .split_whitespace()
        .any(|word| matches!(word, "in" | "notin"))
        && term.contains(' ')
    {
        return Err("the list must be in parentheses".into());
    } else {
        let absent = term.strip_prefix('!');
        (absent.unwrap_or(term), None, absent.is_some())
    };
    let values: Option<BTreeSet<_>> = values
        .map(|list| list.split(',').map(value).collect())
        .transpose()?;
    // kubectl takes this, but `env!=$UNSET` would select the whole fleet.
    if is_negated && values.as_ref().is_some_and(|it| it.contains("")) {
        return Err("a value is missing".into());
    }
    Ok(Requirement {
        key: check_key(key.trim())?.into(),
        values,
        is_negated,
    })
}

/// It allows more than Kubernetes does, since a cluster's name is a value too and may be an ARN.
fn value(text: &str) -> Result<String, String> {
    let text = text.trim();
    let is_allowed = |c: char| c.is_alphanumeric() || "-_.:/@".contains(c);
    match text.chars().find(|c| !is_allowed(*c)) {
        Some(other) => Err(format!("a value cannot have {other:?}")),
        None => Ok(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_means_what_it_does_to_kubectl() {
        let labels = [("env", "prod"), ("example.com/gpu", "")];
        let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        for (text, expected) in [
            ("*", true),
            ("env=prod", true),
            (" env == prod ", true),
            ("env=Prod", false),
            ("env!=prod", false),
            ("tier!=gold", true),
            ("env in (staging, prod)", true),
            ("env in(staging)", false),
            ("env notin (staging,prod)", false),
            ("tier notin (gold)", true),
            ("example.com/gpu", true),
            ("example.com/gpu=", true),
            ("tier=", false),
            ("!env", false),
            ("env in (a,prod),!tier,example.com/gpu", true),
            ("env in (a,prod),tier", false),
        ] {
            let selector: LabelSelector = text.parse().unwrap();
            assert_eq!(selector.matches(&labels), expected, "{text}");
        }
    }

    #[test]
    fn a_slip_is_refused_and_never_taken_for_a_wider_selection() {
        for (text, problem) in [
            (" ", "is not a label's key"),
            ("env=prod,", "is not a label's key"),
            ("!env:prod", r#""env:prod" is not a label's key"#),
            ("env!=prod*", "cannot have '*'"),
            ("env!='prod'", "cannot have '\\''"),
            ("env!=prod tier=gold", "cannot have ' '"),
            ("env!==prod", "cannot have '='"),
            ("env!=", "a value is missing"),
            ("env notin ()", "a value is missing"),
            ("env notin prod", "must be in parentheses"),
            ("env not in (prod)", "expected `KEY in"),
            ("env notin (prod", "must end with `)`"),
            ("env notin (a) (b)", "cannot have ')'"),
            (&"a,".repeat(3000), "longer than 4096 bytes"),
        ] {
            let error = text.parse::<LabelSelector>().unwrap_err().to_string();
            assert!(error.contains(problem), "{text}: {error}");
        }
    }
}
