//! Works out which objects a set's spec stands for now.

use std::collections::BTreeMap;

use fleetward_driver::{
    Context, Halt, Invalid, Readiness, Reason, Resource, State,
    artifact::{Artifact, Location, Login, Request, Sha256},
    digest,
};
use serde_json::json;

use crate::{
    kinds::SECRETS,
    memory::Provenance,
    objects::Objects,
    seal,
    spec::{Origin, Source, Spec},
    store::Stored,
};

type Entries = BTreeMap<String, Vec<u8>>;

/// Why the spec cannot be followed.
pub enum Obstacle {
    Halt(Halt),
    /// It is valid, as far as is known.
    Held(Readiness),
}

impl<T: Into<Halt>> From<T> for Obstacle {
    fn from(halt: T) -> Self {
        Self::Halt(halt.into())
    }
}

/// What the spec stands for.
pub enum Gathered {
    /// What is stored, which now has this provenance.
    Unchanged(Provenance),
    New(Stored),
}

/// `earlier` is where the last objects came from, and `is_stored` says that they are still at hand.
pub fn gather(
    context: &Context<'_>,
    earlier: Option<&Provenance>,
    is_stored: bool,
) -> Result<Gathered, Obstacle> {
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
                drop(local.insert(index, entries(context, index, resource, name)?));
            }
            Origin::Remote(location, digest) => drop(remote.insert(index, (location, digest))),
        }
    }
    let contents = local
        .values()
        .flatten()
        .map(|(key, bytes)| (key, digest(bytes)));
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
    };
    let pins = earlier.filter(|it| it.generation == provenance.generation);
    for ((_, digest), pin) in remote
        .values_mut()
        .zip(pins.into_iter().flat_map(|it| &it.artifacts))
    {
        digest.get_or_insert(*pin);
    }
    if is_stored
        && earlier.is_some_and(|it| it.inputs == provenance.inputs)
        && let Some(artifacts) = remote.values().map(|(_, digest)| *digest).collect()
    {
        return Ok(Gathered::Unchanged(Provenance {
            artifacts,
            ..provenance
        }));
    }

    // All are asked for before any is awaited, so that they are fetched together.
    let fetch = |(index, (location, digest))| {
        (
            index,
            artifact(context, index, &spec.sources[index], location, digest),
        )
    };
    let mut artifacts: BTreeMap<_, _> = remote.into_iter().map(fetch).collect();
    let is_halt = |_: &_, it: &mut Result<_, _>| matches!(it, Err(Obstacle::Halt(_)));
    if let Some((_, Err(halt))) = artifacts.extract_if(.., is_halt).next() {
        return Err(halt);
    }
    let artifacts = artifacts.into_iter().map(|(index, it)| Ok((index, it?)));
    let artifacts = artifacts.collect::<Result<BTreeMap<_, _>, Obstacle>>()?;
    let mut objects = Objects::default();
    objects.add_inline(spec.resources)?;
    for (index, source) in spec.sources.iter().enumerate() {
        match artifacts.get(&index) {
            Some(artifact) => objects.add_artifact(index, source, artifact)?,
            None => objects.add_entries(index, &local[&index])?,
        }
    }
    provenance.artifacts = artifacts.values().map(|it| it.digest).collect();
    Ok(Gathered::New(Stored::new(
        objects.listed,
        spec.rules,
        provenance,
    )))
}

fn awaiting(index: usize, what: &str) -> Obstacle {
    let why = format!("{}: {what}", Source::field(index));
    Obstacle::Held(Readiness::new(
        State::Progressing,
        Reason::AwaitingSource,
        why,
    ))
}

fn entries(
    context: &Context<'_>,
    index: usize,
    resource: Resource,
    name: &str,
) -> Result<Entries, Obstacle> {
    let reference = resource.kind.object(context.instance.namespace(), name);
    let found = context.input(reference.clone())?;
    let found =
        found.ok_or_else(|| awaiting(index, &format!("waiting for {reference} to exist")))?;
    Ok(found.entries(&reference.kind))
}

fn artifact<'a>(
    context: &Context<'a>,
    index: usize,
    source: &Source,
    location: Location,
    digest: Option<Sha256>,
) -> Result<&'a Artifact, Obstacle> {
    let login = match &source.secret_ref {
        Some(secret) => Login::read(&entries(context, index, SECRETS, &secret.name)?, &location)
            .map_err(|problem| Invalid::new("secretRef", problem).within(&Source::field(index)))?,
        None => Login::default(),
    };
    let fetching = format!("fetching {location}");
    match context.artifact(Request {
        location,
        digest,
        login,
    })? {
        Some(Ok(artifact)) => Ok(artifact),
        Some(Err(why)) => {
            let why = format!("{}: {why}", Source::field(index));
            Err(Obstacle::Held(Readiness::new(
                State::Failed,
                Reason::SourceFailed,
                why,
            )))
        }
        None => Err(awaiting(index, &fetching)),
    }
}
