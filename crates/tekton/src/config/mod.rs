//! `TektonConfig`.

mod components;
mod driver;
mod lacking;
mod pruner;

pub use driver::ConfigDriver;
