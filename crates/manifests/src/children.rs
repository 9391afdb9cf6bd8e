//! Turns a listed object into a child: its policy, and the little that is added to it.

use fleetward_driver::{
    Child, Context, Halt, Link, Observed, Ownership, Policy, Propagation, Removal, Update, digest,
    listing::{Entry, SET_BY_THE_SERVER},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    health, ignore,
    kinds::{JOB, Role},
    memory::Memory,
    spec::Rules,
};

/// On a Job: the digest of its listed spec.
const JOB_DIGEST: &str = "fleetward.io/job";

/// What the engine keeps of a live child.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Facts {
    taken: Vec<String>,
    job: Option<String>,
}

pub fn facts(live: &Value) -> Value {
    let facts = Facts {
        taken: ignore::taken_in(live),
        job: live["metadata"]["annotations"][JOB_DIGEST]
            .as_str()
            .map(Into::into),
    };
    json!((facts != Facts::default()).then_some(facts))
}

/// The child for `entry`. Notes a Job in `memory`, of which `before` is the stored state.
pub fn child(
    context: &Context<'_>,
    entry: Entry,
    rules: &Rules,
    before: &Memory,
    memory: &mut Memory,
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
    let job = (reference.kind == JOB).then(|| digest(manifest["spec"].to_string()));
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
            None if has_changed(before.jobs.get(&reference)) => Update::Merge,
            _ => Update::Never,
        };
        memory.jobs.insert(reference, job);
    }
    Ok(Child::new(manifest)
        .map_err(|it| it.within(&place))?
        .with_policy(policy))
}
