//! Fits a release's objects to a component's spec.

mod components;
mod images;
mod namespace;
mod objects;
mod options;
mod performance;
mod pods;
mod policies;
mod results;

pub use self::{
    components::{Rendered, render},
    images::from_registry,
    objects::{check_shape, is_workload, name_of},
    pods::place,
    policies::owner_of_policy,
};
