//! Fleetward's driver for the Tekton operator's resources.
//!
//! They form three layers. A `TektonConfig` makes components (`config`). A component, such as a
//! `TektonPipeline`, fetches a release, fits it to its spec (`spec`, `render`), and lists the result in
//! sets (`component`). A `TektonInstallerSet` applies and repairs what it lists (`set`).

mod component;
mod config;
mod kinds;
mod parent;
mod render;
mod set;
mod spec;

use fleetward_driver::Drivers;
use strum::IntoEnumIterator;

pub use self::component::{DEFAULT_RELEASES, REGISTRY, RELEASES};

/// `drivers` with Tekton's kinds, each after those that it makes.
pub fn add_to(drivers: Drivers) -> Drivers {
    let components = kinds::Component::iter().map(component::ComponentDriver);
    (components.fold(drivers.with(set::SetDriver), Drivers::with)).with(config::ConfigDriver)
}
