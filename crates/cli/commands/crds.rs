//! `fleetward crds`.

use anyhow::Result;
use fleetward_model::crd::as_installed;

use crate::{
    drivers, manifests,
    output::{self, Format},
};

/// Print the CRDs as a hub would install them, without any cluster
#[derive(clap::Args)]
#[command(after_help = "\
They are marked as Fleetward's, so a hub manages their instances at once. Do not apply them over
another operator's CRDs.

Examples:
  fleetward crds | kubectl create -f -
  fleetward crds -o table")]
pub struct Crds {
    /// How to print them: YAML documents, a JSON List, or a table of their names
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

impl Crds {
    pub fn run(self) -> Result<()> {
        let mut crds = drivers::all().crds();
        crds.push(as_installed(&fleetward_rollout::crd()));
        output::print(&manifests::show(&crds, self.output))
    }
}
