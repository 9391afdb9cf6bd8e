//! Names a chart in a Helm repository.

use std::{fmt, str::FromStr};

use semver::{Version, VersionReq};

/// A chart in a repository.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChartQuery {
    /// Its name.
    pub name: String,
    /// Of these, the highest is meant.
    pub versions: Versions,
}

/// One version, or a range in Helm's syntax, such as `>=1.2 <2 || 3.x`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Versions(String);

fn version(text: &str) -> Option<Version> {
    text.strip_prefix('v').unwrap_or(text).parse().ok()
}

/// One side of a `||`. Cargo's syntax differs in its commas, and in what a bare version means.
fn requirement(range: &str) -> Option<VersionReq> {
    let words: Vec<_> = range
        .split([' ', ','])
        .filter(|it| !it.is_empty())
        .collect();
    let words = match words[..] {
        [low, "-", high] => vec![">=", low, "<=", high],
        _ => words,
    };
    let (mut comparators, mut operator) = (Vec::new(), "");
    for word in words {
        let bound = word.trim_start_matches(['<', '>', '=', '~', '^']);
        if bound.len() < word.len() {
            operator = &word[..word.len() - bound.len()];
        }
        if !bound.is_empty() {
            let implied = if bound.starts_with(['*', 'x', 'X']) {
                ""
            } else {
                "="
            };
            let operator = Some(std::mem::take(&mut operator)).filter(|it| !it.is_empty());
            comparators.push(format!(
                "{}{}",
                operator.unwrap_or(implied),
                bound.trim_start_matches('v')
            ));
        }
    }
    comparators
        .join(",")
        .parse()
        .ok()
        .filter(|_| operator.is_empty())
}

impl Versions {
    /// Whether it is one version, and no range.
    pub fn is_exact(&self) -> bool {
        version(&self.0).is_some()
    }

    /// The highest of `candidates` whose `version_of` is among these.
    pub fn highest<T>(
        &self,
        candidates: impl IntoIterator<Item = T>,
        version_of: impl Fn(&T) -> &str,
    ) -> Option<T> {
        let ranges: Vec<_> = self.0.split("||").filter_map(requirement).collect();
        let exact = version(&self.0);
        let matches = |it: &Version| match &exact {
            // A range would overlook the build.
            Some(exact) if !exact.build.is_empty() => it == exact,
            _ => ranges.iter().any(|range| range.matches(it)),
        };
        let matching = candidates
            .into_iter()
            .filter_map(|it| Some((version(version_of(&it)).filter(matches)?, it)));
        let highest = matching.max_by_key(|(it, _)| (Some(it) == exact.as_ref(), it.clone()));
        highest.map(|(_, it)| it)
    }
}

impl FromStr for Versions {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = text.split("||").all(|it| requirement(it).is_some());
        let versions = is_valid.then(|| Self(text.trim().into()));
        versions.ok_or("must be a version such as 1.2.3, or a range such as 1.x or \">=1.2 <2\"")
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_mean_what_they_do_to_helm() {
        let known = [
            "0.9.0",
            "1.2.0",
            "1.2.3",
            "1.2.3+b",
            "v1.2.9",
            "1.10.0",
            "2.0.0-rc.1",
            "2.1.0",
            "latest",
        ];
        for (range, expected) in [
            ("1.2.3", Some("1.2.3")),
            ("1.2.3+b", Some("1.2.3+b")),
            ("v1.2.0", Some("1.2.0")),
            ("1.2.9", Some("v1.2.9")),
            ("1.2", Some("v1.2.9")),
            ("1.x", Some("1.10.0")),
            ("~1.2.1", Some("v1.2.9")),
            ("^1.2", Some("1.10.0")),
            (">= 1.0, <2.1", Some("1.10.0")),
            (">=2.0.0-0 <2.1.0-0", Some("2.0.0-rc.1")),
            ("0.1 - 1.2.0", Some("1.2.0")),
            ("0.x || 3.x", Some("0.9.0")),
            ("*", Some("2.1.0")),
            ("1.2.4", None),
        ] {
            assert_eq!(
                range.parse::<Versions>().unwrap().highest(known, |it| it),
                expected,
                "{range}"
            );
        }
        for bad in ["", "latest", ">=", "1.x ||", "1.2.3.4"] {
            assert!(bad.parse::<Versions>().is_err(), "{bad}");
        }
    }
}
