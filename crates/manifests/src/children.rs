//! Turns a listed object into a child: its policy, and the little that is added to it.

use std::collections::BTreeMap;

use fleetward_driver::{
    Child, Context, Halt, Link, ObjectRef, Observed, Ownership, Policy, Propagation, Removal,
    Update, digest,
    listing::{Entry, SET_BY_THE_SERVER},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    health, ignore,
    kinds::{JOB, Role},
    seal,
    spec::Rules,
};

/// On a Job: the digest of its listed spec.
const JOB_DIGEST: &str = "fleetward.io/job";

/// On an object that was there before: the revision of the rollout that took it over.
const ADOPTED_IN: &str = "fleetward.io/adopted-in";

/// The digest of each listed Job.
pub type Jobs = BTreeMap<ObjectRef, String>;

/// What the engine keeps of a live child.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Facts {
    taken: Vec<String>,
    job: Option<String>,
    adopted_in: Option<u64>,
}

/// What [`child`] needs to know of `live`.
pub fn facts(live: &Value) -> Value {
    let facts = Facts {
        taken: ignore::taken_in(live),
        adopted_in: live["metadata"]["annotations"][ADOPTED_IN]
            .as_str()
            .and_then(|it| it.parse().ok()),
        job: live["metadata"]["annotations"][JOB_DIGEST]
            .as_str()
            .map(Into::into),
    };
    json!((facts != Facts::default()).then_some(facts))
}

/// Whether the set has returned to a revision from before it took `child` over, which is then to stay.
pub(crate) fn was_adopted_later(context: &Context<'_>, child: &ObjectRef) -> bool {
    let facts = context
        .child(child)
        .ok()
        .flatten()
        .and_then(Observed::facts::<Facts>);
    let revisions = facts
        .and_then(|it| it.adopted_in)
        .zip(seal::revision(context.instance));
    revisions.is_some_and(|(adopted_in, revision)| revision < adopted_in)
}

/// The child for `entry`. Notes a Job in `jobs`, which were `before` at the last reconcile.
pub fn child(
    context: &Context<'_>,
    entry: Entry,
    rules: &Rules,
    before: &Jobs,
    jobs: &mut Jobs,
) -> Result<Child, Halt> {
    let Entry {
        place,
        reference,
        mut manifest,
        ..
    } = entry;
    let is_finished = context.record.finished.contains(&reference);
    let live = if is_finished {
        context.child(&reference)?
    } else {
        context.existing(&reference)?
    };
    let is_held = live.is_some_and(|it| it.is_held_by(context.instance));
    let facts: Facts = live.and_then(Observed::facts).unwrap_or_default();
    // What a set has let go of is the next one's to take.
    let is_strangers = !is_held
        && live.is_some_and(|it| {
            it.controller().is_some() || (it.is_held_by_nobody() && it.is_inherited())
        });
    let mut policy = Policy {
        ownership: if is_strangers && !rules.adopt {
            Ownership::Own
        } else {
            Ownership::Share
        },
        removal: match Role::of(&reference.kind) {
            Role::Definition => Removal::Release,
            _ => Removal::Delete,
        },
        // Or garbage collection would take what `onDelete: Keep` is to leave.
        link: Link::None,
        ..Policy::default()
    };

    // As it is listed, or a Job would be replaced when someone takes an ignored field.
    let job = (reference.kind == JOB).then(|| digest(manifest["spec"].to_string()));
    let patterns = rules.ignored_in(&reference);
    let ignored: Vec<String> = patterns
        .flat_map(|it| ignore::expand(&manifest, it))
        .collect();
    for pointer in ignored
        .iter()
        .filter(|it| is_strangers || facts.taken.contains(it))
    {
        ignore::remove(&mut manifest, pointer);
    }
    if let Some(fields) = manifest.as_object_mut() {
        fields.remove("status");
    }
    if let Some(metadata) = manifest["metadata"].as_object_mut() {
        // An owner's UID means nothing in another cluster, where the object would be collected at once.
        metadata.retain(|field, _| {
            !SET_BY_THE_SERVER.contains(&&**field)
                && !["namespace", "ownerReferences"].contains(&&**field)
        });
        metadata.extend(
            reference
                .namespace
                .clone()
                .map(|it| ("namespace".into(), it.into())),
        );
    }
    let is_taken = live.is_some_and(Observed::is_held_by_nobody);
    let adopted_in = if is_taken {
        seal::revision(context.instance)
    } else {
        facts.adopted_in
    };
    let annotations = [
        (
            health::RULE,
            rules.health_of(&reference).map(|it| json!(it).to_string()),
        ),
        (
            ignore::POINTERS,
            (!ignored.is_empty()).then(|| json!(ignored).to_string()),
        ),
        (JOB_DIGEST, job.clone()),
        (ADOPTED_IN, adopted_in.map(|it| it.to_string())),
    ];
    for (key, value) in annotations
        .into_iter()
        .filter_map(|(key, it)| Some((key, it?)))
    {
        manifest["metadata"]["annotations"][key] = value.into();
    }
    if let Some(job) = job {
        let has_changed = |earlier: Option<&String>| earlier.is_some_and(|it| *it != job);
        policy.update = match live {
            Some(live) if live.belongs_to(context.instance) && has_changed(facts.job.as_ref()) => {
                // A shared child that is being deleted would count as done.
                policy.ownership = Ownership::Own;
                Update::Replace(Propagation::Background)
            }
            // Only `Never` goes by the record of what has finished.
            None if has_changed(before.get(&reference)) => Update::Merge,
            _ => Update::Never,
        };
        jobs.insert(reference, job);
    }
    Ok(Child::new(manifest)
        .map_err(|it| it.within(&place))?
        .with_policy(policy))
}
