//! What a render of a Helm chart is asked, and what it gives.

use std::{fmt, sync::Arc};

use crate::{Reason, artifact::Artifact};

/// What `helm` is to render. It has no `Debug` of its values, which may be secret.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Render {
    /// The chart's files, each beneath the chart's folder.
    pub chart: Arc<Artifact>,
    /// The chart's name and version, for traces.
    pub title: String,
    /// As JSON.
    pub values: String,
    /// The release's name.
    pub name: String,
    /// The release's namespace.
    pub namespace: String,
    /// The revision that an upgrade is to have. `None` is an install.
    pub upgrade_to: Option<u32>,
    /// Tells renders apart that are otherwise the same.
    pub serial: u32,
}

impl fmt::Debug for Render {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Render")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// What a render has given.
#[derive(PartialEq, Eq)]
pub struct Rendering {
    /// Helm's release, as JSON.
    pub release: String,
    /// The files in `crds/` of the chart and of the subcharts that are enabled, as one YAML stream.
    pub crds: String,
}

impl fmt::Debug for Rendering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rendering").finish_non_exhaustive()
    }
}

/// How a render has ended.
#[derive(Clone, PartialEq, Eq)]
pub struct Rendered {
    /// Its result, or why there is none.
    pub outcome: Result<Arc<Rendering>, (Reason, String)>,
    /// The Secrets that the chart has looked up, as JSON. The outcome may repeat their data.
    pub secrets: Arc<[String]>,
}

impl Rendered {
    /// One that has read nothing, and failed.
    pub fn failed(reason: Reason, why: impl Into<String>) -> Self {
        Self {
            outcome: Err((reason, why.into())),
            secrets: Arc::default(),
        }
    }
}

impl fmt::Debug for Rendered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rendered").finish_non_exhaustive()
    }
}
