//! `TektonPipeline`, `TektonTrigger`, `TektonDashboard`, `TektonChain` and `TektonResult`.

mod driver;
mod inherited;
mod install;
mod keys;
mod layout;
mod memory;
mod release;
mod secrets;
mod upgrade;

pub use self::{
    driver::ComponentDriver,
    release::{DEFAULT_RELEASES, REGISTRY, RELEASES},
};
