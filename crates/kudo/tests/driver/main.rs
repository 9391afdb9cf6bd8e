//! Runs the driver against an imaginary cluster.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod api_versions;
mod dependencies;
mod execution;
mod guards;
mod rig;
mod schedule;
mod shorthand;
mod tasks;
