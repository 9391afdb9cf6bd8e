//! `fleetward pause` and `fleetward resume`.

use anyhow::Result;
use fleetward_api::v1::{PauseRequest, ResumeRequest};

use crate::{
    changes,
    client::{Client, Fleet},
    output,
    selection::Selection,
};

/// Stop every write for some instances, or for a whole cluster, until `resume`
///
/// A pause is stored in the cluster, so it outlasts restarts and handovers. Without a namespace,
/// name or tenant, it also covers the instances that are created later.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward pause jaeger/traces --cluster east -n shop --reason 'moving its storage'
  fleetward pause --cluster east --dry-run")]
pub struct Pause {
    /// Why, for those who find the instances paused. At most 200 characters
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    #[command(flatten)]
    scope: Scope,
}

/// Undo the `pause` that had the same selection
///
/// Resuming a whole cluster leaves the instances that were paused one by one as they are, unless
/// --each is given. `fleetward diff` shows what resuming would change.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward resume jaeger/traces --cluster east -n shop
  fleetward resume --cluster east --each")]
pub struct Resume {
    /// When resuming whole clusters, also resume the instances that were paused one by one
    #[arg(long)]
    each: bool,

    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
struct Scope {
    /// Only show what would be done
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    client: Client,
}

impl Pause {
    pub async fn run(self) -> Result<()> {
        let Self { reason, scope } = self;
        let request = PauseRequest {
            dry_run: scope.dry_run,
            reason: reason.unwrap_or_default(),
            ..scope.selection.request()?
        };
        let reply = scope.client.ask(Fleet::pause, request).await?;
        reply.warnings.iter().for_each(output::warn);
        let none = "The selection is paused already.";
        changes::report(&scope.client, &reply, &reply.results, none)
    }
}

impl Resume {
    pub async fn run(self) -> Result<()> {
        let Self { each, scope } = self;
        let request = ResumeRequest {
            each,
            dry_run: scope.dry_run,
            ..scope.selection.request()?
        };
        let reply = scope.client.ask(Fleet::resume, request).await?;
        reply.warnings.iter().for_each(output::warn);
        let none = "There is no such pause to undo.";
        changes::report(&scope.client, &reply, &reply.results, none)
    }
}
