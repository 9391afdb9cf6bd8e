//! `fleetward kudo`.

mod cluster;
mod install;
mod progress;

/// Work with KUDO packages
#[derive(clap::Subcommand)]
pub enum Kudo {
    Install(install::Install),
}
