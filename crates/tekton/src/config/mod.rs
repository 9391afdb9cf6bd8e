//! `TektonConfig`.

mod components;
mod driver;
mod lacking;
mod memory;
mod pruner;

pub use driver::ConfigDriver;
