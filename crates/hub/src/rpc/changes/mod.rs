//! `Adopt`, `Release`, `Upgrade`, `Pause` and `Resume`: edits to the metadata of instances, which
//! their owners then act on.
//!
//! The instances are read from their clusters and not from the index, so no edit needs a worker.

mod adopt;
mod confirm;
mod pause;
mod release;
mod scope;
mod upgrade;

pub(crate) use self::{
    adopt::adopt,
    pause::{pause, resume},
    release::release,
    scope::ChangeCall,
    upgrade::upgrade,
};
