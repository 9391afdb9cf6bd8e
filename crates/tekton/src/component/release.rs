//! Fetches a release once, and keeps it in the cluster, so that nothing later needs the network.

use std::sync::Arc;

use fleetward_driver::{
    Context, Readiness, Reason, State,
    artifact::{Artifact, Location, Login, Request},
    manifests, text,
};
use fleetward_manifests::{
    inputs::{Obstacle, artifact},
    store::Stored,
};
use serde_json::Value;

use super::memory::{KnownRelease, Memory};
use crate::{kinds::Component, render::check_shape, spec::Version};

/// The setting that names a mirror of [`DEFAULT_RELEASES`].
pub const RELEASES: &str = "tekton.releases";
/// Tekton's own bucket.
pub const DEFAULT_RELEASES: &str = "https://infra.tekton.dev/tekton-releases";
/// The setting that names a registry to take every image from.
pub const REGISTRY: &str = "tekton.registry";

const REMEMBERED: usize = 5;

/// A release's objects.
pub type Release = Arc<Stored<Vec<Value>>>;

/// Of the files of a release, in the bucket.
fn paths(component: Component, spec: &Value, version: &Version) -> Vec<String> {
    let (folder, files): (_, &[_]) = match component {
        Component::Pipeline => ("pipeline", &["release"]),
        Component::Trigger => ("triggers", &["release", "interceptors"]),
        Component::Dashboard if spec["readonly"] == true => ("dashboard", &["release"]),
        Component::Dashboard => ("dashboard", &["release-full"]),
        Component::Chain => ("chains", &["release"]),
        Component::Result => ("results", &["release"]),
    };
    files
        .iter()
        .map(|file| format!("{folder}/previous/v{version}/{file}.yaml"))
        .collect()
}

/// From the cluster if that has it, and otherwise with the digests that it had at first.
pub fn load(
    context: &Context<'_>,
    (component, spec, version): (Component, &Value, &Version),
    memory: &mut Memory,
) -> Result<Release, Obstacle> {
    let paths = paths(component, spec, version);
    let known = memory.releases.iter().find(|it| it.path == paths[0]);
    if let Some(known) = known
        && let Some(stored) = Stored::read_shared(context, known.receipt)?
    {
        return Ok(stored);
    }
    let title = format!("{} {version}", component.title());
    let failed = |why| {
        Obstacle::Held(Readiness::new(
            State::Failed,
            Reason::SourceFailed,
            format!("{title}: {why}"),
        ))
    };
    let bucket = context
        .setting(RELEASES)
        .unwrap_or(DEFAULT_RELEASES)
        .trim_end_matches('/');
    let fetch = |(index, path): (usize, &String)| {
        let request = Request {
            location: Location::parse_url(&format!("{bucket}/{path}")).map_err(failed)?,
            digest: known.and_then(|it| it.digests.get(index).copied()),
            login: Login::default(),
            chart: None,
        };
        artifact(context, &title, request, None).map(|it| &**it)
    };
    // All are asked for before any is awaited.
    let files: Vec<_> = paths.iter().enumerate().map(fetch).collect();
    let files = files.into_iter().collect::<Result<Vec<_>, _>>()?;
    let digests: Vec<_> = files.iter().map(|it| it.digest).collect();
    let parsed = context.memoize(format!("release {digests:?}"), || {
        parse(&paths, &files).map(|it| Arc::new(Stored::new(it)))
    });
    let release = Result::clone(&parsed).map_err(failed)?;

    memory.releases.retain(|it| it.path != paths[0]);
    memory.releases.push(KnownRelease {
        path: paths[0].clone(),
        digests,
        receipt: release.receipt,
    });
    memory
        .releases
        .drain(..memory.releases.len().saturating_sub(REMEMBERED));
    Ok(release)
}

fn parse(paths: &[String], artifacts: &[&Artifact]) -> Result<Vec<Value>, String> {
    let mut objects = Vec::new();
    for (path, artifact) in paths.iter().zip(artifacts) {
        let bytes = artifact
            .files
            .first()
            .map(|it| &*it.bytes)
            .unwrap_or_default();
        let text = text::decode(bytes).map_err(|error| format!("{path}: {error}"))?;
        let found = manifests::parse(path, &text).map_err(|it| it.to_string())?;
        let earlier = objects.len();
        for manifest in found {
            let object = manifest.object();
            check_shape(&object).map_err(|why| format!("{}: {why}", manifest.place))?;
            objects.push(object);
        }
        // Otherwise a file that was cut short would have the running pods pruned.
        if !objects[earlier..]
            .iter()
            .any(|it| it["kind"] == "Deployment")
        {
            return Err(format!("{path} has no Deployment"));
        }
    }
    Ok(objects)
}
