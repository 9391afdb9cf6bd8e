//! Finds out which chart and which values the spec stands for, with no fetch where that is known.

use std::sync::Arc;

use fleetward_driver::{
    Context, Invalid,
    artifact::{Artifact, Request},
    digest,
    manifests::FILES,
    text,
};
use fleetward_manifests::inputs::{Obstacle, artifact};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    memory::{ChartInfo, Memory, Pin, Revision},
    spec::Spec,
    values,
};

const FIELD: &str = "spec.chart";

pub struct Wanted {
    pub spec: Spec,
    pub chart: ChartInfo,
    pub values: Value,
    /// As in [`Revision`].
    pub source: String,
    pub values_digest: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChartYaml {
    name: String,
    version: String,
    #[serde(default)]
    app_version: Option<String>,
}

impl Wanted {
    /// Notes in `memory` what `spec.chart` has come to.
    pub fn of(context: &Context<'_>, memory: &mut Memory) -> Result<Self, Obstacle> {
        let (spec, generation): (Spec, _) =
            (context.instance.spec()?, context.instance.generation());
        spec.rules.check()?;
        let (request, source) = (spec.chart.request()?, digest(json!(spec.chart).to_string()));
        let values = values::gather(context, &spec)?;
        let is_fixed = request.digest.is_some()
            || request
                .chart
                .as_ref()
                .is_some_and(|it| it.versions.is_exact());
        let pinned = memory
            .pin
            .as_ref()
            .filter(|it| it.generation == generation)
            .map(|it| &it.chart);
        let values_digest = digest(values.to_string());
        let earlier = memory
            .history
            .iter()
            .rfind(|it| is_fixed && it.source == source && it.values == values_digest);
        let chart = match pinned.or(earlier.map(|it| &it.chart)) {
            Some(known) => known.clone(),
            None => describe(artifact(
                context,
                FIELD,
                request,
                spec.chart.secret_ref.as_ref(),
            )?)?,
        };
        memory.pin = Some(Pin {
            generation,
            chart: chart.clone(),
        });
        Ok(Self {
            spec,
            chart,
            values,
            source,
            values_digest,
        })
    }

    /// Whether `revision` is a render of this.
    pub fn is(&self, revision: &Revision) -> bool {
        revision.chart.digest == self.chart.digest && revision.values == self.values_digest
    }

    /// The chart's files.
    pub fn files<'a>(&self, context: &Context<'a>) -> Result<&'a Arc<Artifact>, Obstacle> {
        let mut request = Request {
            digest: Some(self.chart.digest),
            ..self.spec.chart.request()?
        };
        if let Some((query, version)) = request.chart.as_mut().zip(self.chart.version.parse().ok())
            && !query.versions.is_exact()
        {
            query.versions = version;
        }
        artifact(context, FIELD, request, self.spec.chart.secret_ref.as_ref())
    }
}

fn describe(chart: &Artifact) -> Result<ChartInfo, Invalid> {
    let is_its = |path: &str| {
        path.split_once('/')
            .is_some_and(|(_, rest)| rest == "Chart.yaml")
    };
    let file = chart
        .files
        .iter()
        .find(|it| it.path.as_deref().is_some_and(is_its));
    let file = file.ok_or_else(|| {
        Invalid::new(
            FIELD,
            "it is no packaged chart, since it has no Chart.yaml in its folder",
        )
    })?;
    let invalid = |problem: String| Invalid::new(FIELD, format!("Chart.yaml: {problem}"));
    let text = text::decode(&file.bytes).map_err(|it| invalid(it.to_string()))?;
    let found = FILES
        .documents(&text)
        .map_err(|it| invalid(it.to_string()))?
        .into_iter()
        .next();
    let ChartYaml {
        name,
        version,
        app_version,
    } = found.ok_or_else(|| invalid("it is empty".into()))?;
    // They go into the record.
    let cut = |text: String| text.chars().take(128).collect();
    Ok(ChartInfo {
        name: cut(name),
        version: cut(version),
        app_version: cut(app_version.unwrap_or_default()),
        digest: chart.digest,
    })
}
