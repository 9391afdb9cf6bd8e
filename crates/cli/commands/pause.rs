//! `fleetward pause` and `fleetward resume`.

use anyhow::{Result, ensure};
use fleetward_api::v1::{ChangeResult, PauseRequest, ResumeRequest};

use crate::{
    changes,
    client::Client,
    selection::{
        Selection, {self},
    },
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
            ..scope.selection()?.into()
        };
        let reply = scope.client.call(async |fleet| fleet.pause(request).await);
        let reply = reply.await?.into_inner();
        changes::warn(&reply.warnings);
        scope.report(&reply, &reply.results, "The selection is paused already.")
    }
}

impl Resume {
    pub async fn run(self) -> Result<()> {
        let Self { each, scope } = self;
        let request = ResumeRequest {
            each,
            dry_run: scope.dry_run,
            ..scope.selection()?.into()
        };
        let reply = scope.client.call(async |fleet| fleet.resume(request).await);
        let reply = reply.await?.into_inner();
        changes::warn(&reply.warnings);
        scope.report(&reply, &reply.results, "There is no such pause to undo.")
    }
}

impl Scope {
    fn selection(&self) -> Result<Selection> {
        ensure!(self.selection.is_deliberate(), selection::MISSING);
        Ok(self.selection.clone())
    }

    fn report(&self, reply: &impl prost::Name, results: &[ChangeResult], none: &str) -> Result<()> {
        self.client.print(reply, || changes::table(results, none))?;
        changes::ensure_none_failed(results)
    }
}
