//! The rules under which the engine keeps what a plan applies.

use fleetward_driver::{
    Child, Context, Halt, Link, ObjectRef, Observed, Ownership, Policy, Removal, Takeover, Update,
    Validation,
};
use serde_json::Value;

use crate::{
    api_versions,
    decorate::{self, LAST_APPLIED, RUN},
    kinds,
    spec::INSTANCE,
};

/// A longer annotation would crowd out the object's own, or have it refused.
const MAX_LAST_APPLIED_BYTES: usize = 192 * 1024;

/// The child that restores `manifest`, or that a step of `run` applies.
pub fn child(
    context: &Context<'_>,
    reference: &ObjectRef,
    manifest: &Value,
    run: Option<&str>,
) -> Result<Child, Halt> {
    let live = context.existing(reference)?;
    let mut policy = Policy {
        ownership: Ownership::Adopt,
        validation: Validation::Lenient,
        takeover: run.map_or(Takeover::Preserve, |_| Takeover::Supersede),
        link: Link::BlockingController,
        ..Policy::default()
    };
    if reference.namespace.is_none() {
        let was_there = |live: &Observed| live.is_kept() || live.is_inherited();
        if [kinds::CRD, kinds::NAMESPACE].contains(&reference.kind) || live.is_some_and(was_there) {
            policy.removal = Removal::Release;
        }
        (policy.ownership, policy.link) = (Ownership::Share, Link::None);
    }
    // A Job from an earlier run is updated like anything else, which does not run it again.
    if reference.kind == kinds::JOB && live.is_none_or(|live| run_of(live).as_deref() == run) {
        policy.update = Update::Never;
    }

    let mut manifest = manifest.clone();
    api_versions::convert(context, &reference.kind, &mut manifest)?;
    if reference.kind == INSTANCE.kind && decorate::annotation(&manifest, RUN).is_none() {
        policy.link = Link::Owner;
    } else {
        let text = manifest.to_string();
        if text.len() <= MAX_LAST_APPLIED_BYTES {
            // A manifest whose annotations are no map is refused below.
            let _ = decorate::set(&mut manifest, "annotations", &[(LAST_APPLIED, &text)]);
        }
    }
    Ok(Child::new(manifest)?.with_policy(policy))
}

/// What the engine must keep of a child for [`run_of`].
pub fn facts(child: &Value) -> Value {
    decorate::annotation(child, RUN).into()
}

/// The run that last applied a Job or a Pod.
pub fn run_of(live: &Observed) -> Option<String> {
    live.facts()
}
