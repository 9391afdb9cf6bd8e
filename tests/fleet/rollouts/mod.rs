//! `FleetRollout`, with a hub that has only the rights of `deploy/member/`.

mod bad_input;
mod faults;
mod home;
mod inputs;
mod plan;
mod removal;
pub mod rig;
mod rollback;
mod tenants;
mod waves;
