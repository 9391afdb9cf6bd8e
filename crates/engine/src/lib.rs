//! Fleetward's reconcile engine and the [`Driver`] trait.
//!
//! Deciding is pure, and only the engine does I/O:
//!
//! ```text
//! driver:  (instance, record, inputs, observed children, now, rng) ─▶ actions, record, verdict
//! engine:  store the record ─▶ carry out the actions ─▶ decide again ─▶ write status, if it differs
//! ```
//!
//! A driver implements [`Driver`], and usually renders [`Stage`]s of [`Child`]ren for [`plan`].
//! An [`Engine`] runs drivers against a cluster. A [`Rehearsal`] runs one without, for
//! `fleetward render` and for tests.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/writing-a-driver.md")]
struct WritingADriver;

mod decide;
mod rehearsal;
mod run;
pub mod steer;

/// What an [`Engine`] tells of an instance, for `fleetward describe` and `fleetward diff`.
pub mod inspect {
    pub use crate::{
        decide::diff::{ObjectDiff, Operation},
        run::{DescribedChild, Description, History, Presence, Preview, Reconciled},
    };
}

pub use decide::{
    admission::MAX_CHILDREN,
    child::{Child, Link, Policy, is_volume},
    conditions::Condition,
    confinement::{Allowances, EDITABLE_KINDS, EDITORS_RIGHTS, Refusal},
    context::{Context, Query},
    decision::{Action, Decision, Event, Obstacle, Precondition, Verdict, Warning},
    driver::{Driver, Drivers},
    environment::is_same_environment,
    halt::{Halt, Invalid},
    health::Health,
    instance::Instance,
    observed::Observed,
    plan::{Stage, Standing, plan},
    progress::Progress,
    prune::{clean_up, clean_up_in_order},
    record::Record,
    secrets::Secrets,
    survey::{Sighting, Sightings, Survey},
};
pub use fleetward_model::{
    Command, Exit, FIELD_MANAGER, GroupKind, Object, ObjectRef, Propagation, Resource, State, rule,
    yaml_slip,
};
pub use rehearsal::{Rehearsal, RehearsalInputs, looks_namespaced};
pub use run::{Attempt, Engine, InHand, Notice, Pool, Precautions, Resynced, Settings};
