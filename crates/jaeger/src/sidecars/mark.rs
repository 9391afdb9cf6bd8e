//! What a Deployment says about the sidecar that Fleetward gave it.

use std::fmt;

use fleetward_driver::Instance;

/// On a Deployment: `v1:<Jaeger's UID>:<sidecar's digest>:<generation, or "kept">`.
pub const MARK: &str = "fleetward.io/sidecar";

/// On a Deployment: `v1:<Jaeger's namespace>/<its name>`. Unlike the UID, this holds for a Jaeger that
/// is restored from a backup, and it stays when the Jaeger is deleted.
pub const ORIGIN: &str = "fleetward.io/sidecar-origin";

/// A Jaeger's namespace and name, written `namespace/name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FullName<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> FullName<'a> {
    pub fn of(instance: &'a Instance) -> Self {
        Self {
            namespace: instance.namespace().unwrap_or_default(),
            name: instance.name(),
        }
    }

    pub fn parse(text: &'a str) -> Option<Self> {
        let (namespace, name) = text.split_once('/')?;
        Some(Self { namespace, name })
    }

    /// Reads the value of [`ORIGIN`].
    pub fn in_origin(text: &'a str) -> Option<Self> {
        Self::parse(text.strip_prefix("v1:")?)
    }

    /// The value of [`ORIGIN`].
    pub fn to_origin(self) -> String {
        format!("v1:{self}")
    }
}

impl fmt::Display for FullName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark<'a> {
    pub injector: &'a str,
    /// The digest of the sidecar as it was rendered.
    pub digest: &'a str,
    /// The generation that the injection gave the Deployment. `None` if the operator's sidecar is
    /// kept in place of the rendered one.
    pub generation: Option<i64>,
}

impl<'a> Mark<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let ["v1", injector, digest, generation] = text.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let generation = match generation {
            "kept" => None,
            number => Some(number.parse().ok()?),
        };
        Some(Self {
            injector,
            digest,
            generation,
        })
    }

    pub fn injector(text: &'a str) -> Option<&'a str> {
        Some(Self::parse(text)?.injector)
    }
}

impl fmt::Display for Mark<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1:{}:{}:", self.injector, self.digest)?;
        match self.generation {
            Some(generation) => write!(f, "{generation}"),
            None => f.write_str("kept"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_whole() {
        for text in ["v1:uid-1:00ff:7", "v1:uid-1:00ff:kept"] {
            assert_eq!(Mark::parse(text).unwrap().to_string(), text);
        }
        for text in ["", "v1:uid-1:00ff", "v1:uid-1:00ff:soon", "v2:uid-1:00ff:7"] {
            assert_eq!(Mark::parse(text), None, "{text}");
        }
    }
}
