//! `fleetward adopt` and `fleetward release`.

use std::collections::HashSet;

use anyhow::Result;
use fleetward_api::v1::{AdoptRequest, ReleaseRequest};

use crate::{
    changes::{self, Previewed},
    client::Fleet,
    output,
};

/// Take over instances from the operator that has run them so far, without restarting a pod
///
/// Lists the selected instances that Fleetward only observes, warns of any that would then fail and
/// of the old operator's webhooks, and claims them. Without --namespace, --name or --tenant,
/// instances that are created later are managed too.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward adopt --cluster east --kind Jaeger --dry-run
  fleetward adopt --cluster east -n shop --name traces")]
pub struct Adopt {
    #[command(flatten)]
    flags: Previewed,
}

/// Hand instances back to another operator, without restarting a pod
///
/// Fleetward takes its claim and its finalizers off the selected instances, deletes nothing, and
/// only observes them until `adopt`. Without --namespace, --name or --tenant, this also covers the
/// instances that are created later.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward release --cluster east --kind Jaeger --dry-run
  fleetward release --cluster east -n shop --name traces")]
pub struct Release {
    #[command(flatten)]
    flags: Previewed,
}

impl Adopt {
    pub async fn run(self) -> Result<()> {
        let client = &self.flags.client;
        let mut request: AdoptRequest = self.flags.selection.request()?;
        request.dry_run = true;
        let mut reply = client.ask(Fleet::adopt, request.clone()).await?;
        reply.warnings.iter().for_each(output::warn);
        if self.flags.is_approved("adopt", &reply.results)? {
            let shown: HashSet<_> = reply.warnings.into_iter().collect();
            request.dry_run = false;
            reply = client.ask(Fleet::adopt, request).await?;
            let new = reply.warnings.iter().filter(|it| !shown.contains(*it));
            new.for_each(output::warn);
        }
        changes::report(client, &reply, &reply.results, "There is nothing to adopt.")
    }
}

impl Release {
    pub async fn run(self) -> Result<()> {
        let client = &self.flags.client;
        let mut request: ReleaseRequest = self.flags.selection.request()?;
        request.dry_run = true;
        let mut reply = client.ask(Fleet::release, request.clone()).await?;
        if self.flags.is_approved("release", &reply.results)? {
            request.dry_run = false;
            reply = client.ask(Fleet::release, request).await?;
        }
        reply.warnings.iter().for_each(output::warn);
        let none = "There is nothing to release.";
        changes::report(client, &reply, &reply.results, none)
    }
}
