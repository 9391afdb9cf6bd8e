//! Renders Helm charts with the official `helm` program.
//!
//! A chart is untrusted. So `helm` runs in a sandbox (`process`), with no credential: in place of the
//! cluster it talks to a read-only stand-in on loopback (`stand_in`), which lives for one render.

mod chart;
mod discovery;
mod helm;
mod process;
mod sandbox;
mod stand_in;

pub use self::{
    helm::{Helm, Place},
    stand_in::Cluster,
};
