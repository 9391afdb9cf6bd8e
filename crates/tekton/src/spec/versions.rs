//! The annotation that chooses releases.

use std::{collections::BTreeMap, fmt, str::FromStr};

use fleetward_driver::{Instance, Invalid, control::VERSIONS};
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::kinds::Component;

/// Of a release. It displays without a `v`, and is safe in a URL's path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version(semver::Version);

impl FromStr for Version {
    type Err = semver::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.strip_prefix('v').unwrap_or(text).parse().map(Self)
    }
}

impl TryFrom<String> for Version {
    type Error = semver::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Version {
    /// What a new instance of `component` starts with, and `fleetward upgrade` moves to.
    pub fn default_for(component: Component) -> Self {
        let (major, minor, patch) = match component {
            Component::Pipeline => (1, 15, 0),
            Component::Trigger => (0, 37, 0),
            Component::Dashboard => (0, 71, 0),
            Component::Chain => (0, 29, 1),
            Component::Result => (0, 20, 0),
        };
        Self(semver::Version::new(major, minor, patch))
    }
}

/// Such as `pipeline=1.2.0,dashboard=0.59.0`.
pub struct Versions(pub BTreeMap<Component, Version>);

impl Versions {
    pub fn of(instance: &Instance) -> Result<Self, Invalid> {
        Self::parse(instance.annotation(VERSIONS).unwrap_or_default())
            .map_err(|problem| Invalid::new(format!("metadata.annotations.{VERSIONS}"), problem))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut versions = BTreeMap::new();
        for entry in text.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let (name, version) = entry.split_once('=').unwrap_or((entry, ""));
            let name = name.trim();
            let is_named = |it: &Component| it.name() == name.strip_suffix('s').unwrap_or(name);
            let component = Component::iter().find(is_named).ok_or_else(|| {
                let all: Vec<_> = Component::iter().map(Component::name).collect();
                format!("{name:?} is not one of {}", all.join(", "))
            })?;
            let version = (version.trim().parse())
                .map_err(|_| format!("{name} needs a whole version, as in {name}=1.2.0"))?;
            if versions.insert(component, version).is_some() {
                return Err(format!("{name} is given twice"));
            }
        }
        Ok(Self(versions))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_as_people_write_it_and_names_what_is_wrong() {
        let read = |text| {
            let versions = Versions::parse(text)?.0.into_iter();
            Ok(versions
                .map(|(it, version)| format!("{}={version}", it.name()))
                .collect::<Vec<_>>()
                .join(","))
        };
        assert_eq!(
            read(" triggers = v0.32.0,\npipeline=1.2.0, "),
            Ok::<_, String>("pipeline=1.2.0,trigger=0.32.0".into())
        );
        for (text, problem) in [
            ("hub=1.0.0", "\"hub\" is not one of pipeline"),
            ("pipeline=1.2", "needs a whole version"),
            ("pipeline=1.2.0/../../x", "needs a whole version"),
            ("pipeline", "needs a whole version"),
            ("chain=1.0.0,chains=1.0.0", "twice"),
        ] {
            assert!(read(text).is_err_and(|it| it.contains(problem)), "{text}");
        }
    }
}
