//! `fleetward release`.

use anyhow::{Result, ensure};
use fleetward_api::v1::{ReleaseRequest, ReleaseResponse};

use crate::{
    changes::{
        Consent, {self},
    },
    client::Client,
    selection::{
        Selection, {self},
    },
};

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
    consent: Consent,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    client: Client,
}

impl Release {
    pub async fn run(self) -> Result<()> {
        let Self {
            consent,
            selection,
            client,
        } = self;
        let request = ReleaseRequest::from(selection);
        ensure!(request.selector().is_ok(), selection::MISSING);
        let release = async |dry_run| -> Result<ReleaseResponse> {
            let request = ReleaseRequest {
                dry_run,
                ..request.clone()
            };
            let reply = client
                .call(async |fleet| fleet.release(request).await)
                .await?;
            Ok(reply.into_inner())
        };

        let mut reply = release(true).await?;
        if consent.is_given("release", &reply.results)? {
            reply = release(false).await?;
        }
        changes::warn(&reply.warnings);
        client.print(&reply, || {
            changes::table(&reply.results, "There is nothing to release.")
        })?;
        changes::ensure_none_failed(&reply.results)
    }
}
