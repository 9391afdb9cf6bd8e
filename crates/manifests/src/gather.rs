//! Works out which objects a set's spec stands for now.

use std::collections::BTreeMap;

use fleetward_driver::{
    Context, Readiness, Reason, State,
    artifact::{Artifact, Location, Login, Request, Sha256},
    digest,
};
use serde_json::json;

use crate::{
    inputs::{Obstacle, artifact, entries},
    memory::{Applied, Contents, Memory, Provenance},
    objects::Objects,
    seal,
    spec::{Origin, Source, Spec},
    store::Stored,
};

/// What the spec stands for, from the store if that has it.
pub fn gather(
    context: &Context<'_>,
    memory: &Memory,
) -> Result<(Stored<Contents>, Provenance), Obstacle> {
    if seal::is_broken(context.instance) {
        let why = format!(
            "a FleetRollout wrote this set, so the change to its spec is not applied; edit the \
             rollout, or if there is none any more, remove the annotation {}",
            seal::ANNOTATION
        );
        return Err(Obstacle::Held(Readiness::new(
            State::Failed,
            Reason::Edited,
            why,
        )));
    }
    let spec: Spec = context.instance.spec()?;
    spec.check()?;
    let (mut local, mut remote) = (BTreeMap::new(), BTreeMap::new());
    for (index, source) in spec.sources.iter().enumerate() {
        match source.origin(index)? {
            Origin::Local(resource, name) => {
                drop(local.insert(
                    index,
                    entries(context, &Source::field(index), resource, name)?,
                ));
            }
            Origin::Remote(location, digest) => drop(remote.insert(index, (location, digest))),
        }
    }
    let contents = local
        .values()
        .flatten()
        .map(|(key, bytes)| (key, digest(bytes)));
    let (earlier, revision) = (
        memory.applied.as_ref().map(|it| &it.provenance),
        seal::revision(context.instance),
    );
    let mut provenance = Provenance {
        generation: context.instance.generation(),
        inputs: digest(
            json!([
                spec.resources,
                spec.sources,
                spec.rules,
                contents.collect::<Vec<_>>()
            ])
            .to_string(),
        ),
        artifacts: Vec::new(),
        revision,
        is_return: revision.is_some()
            && earlier.is_some_and(|it| {
                revision < it.revision || (revision == it.revision && it.is_return)
            }),
    };
    let pins = earlier.filter(|it| it.generation == provenance.generation);
    for ((_, digest), pin) in remote
        .values_mut()
        .zip(pins.into_iter().flat_map(|it| &it.artifacts))
    {
        digest.get_or_insert(*pin);
    }
    let artifacts: Option<Vec<_>> = remote.values().map(|(_, digest)| *digest).collect();
    let is_same = |it: &&Applied| {
        it.provenance.inputs == provenance.inputs
            && Some(&it.provenance.artifacts) == artifacts.as_ref()
    };
    if let Some(same) = memory.applied.iter().chain(&memory.earlier).find(is_same)
        && let Some(stored) = Stored::read(context, same.receipt)?
    {
        provenance.artifacts.clone_from(&same.provenance.artifacts);
        return Ok((stored, provenance));
    }

    let artifacts = fetch(context, &spec, remote)?;
    let mut objects = Objects::default();
    objects.add_inline(spec.resources)?;
    for (index, source) in spec.sources.iter().enumerate() {
        match artifacts.get(&index) {
            Some(artifact) => objects.add_artifact(index, source, artifact)?,
            None => objects.add_entries(index, &local[&index])?,
        }
    }
    provenance.artifacts = artifacts.values().map(|it| it.digest).collect();
    let contents = Contents {
        objects: objects.listed,
        rules: spec.rules,
    };
    Ok((Stored::new(contents), provenance))
}

/// The artifact of each source in `remote`. All are asked for before any is awaited, so that they are
/// fetched together.
fn fetch<'a>(
    context: &'a Context<'_>,
    spec: &Spec,
    remote: BTreeMap<usize, (Location, Option<Sha256>)>,
) -> Result<BTreeMap<usize, &'a Artifact>, Obstacle> {
    let ask = |(index, (location, digest)): (usize, _)| {
        let login = spec.sources[index].secret_ref.as_ref();
        let request = Request {
            location,
            digest,
            login: Login::default(),
            chart: None,
        };
        (
            index,
            artifact(context, &Source::field(index), request, login).map(|it| &**it),
        )
    };
    let mut artifacts: BTreeMap<_, _> = remote.into_iter().map(ask).collect();
    let is_halt = |_: &_, it: &mut Result<_, _>| matches!(it, Err(Obstacle::Halt(_)));
    if let Some((_, Err(halt))) = artifacts.extract_if(.., is_halt).next() {
        return Err(halt);
    }
    artifacts
        .into_iter()
        .map(|(index, it)| Ok((index, it?)))
        .collect()
}
