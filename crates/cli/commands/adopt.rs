//! `fleetward adopt`.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use fleetward_api::v1::{AdoptRequest, AdoptResponse};

use crate::{
    changes::{
        Consent, {self},
    },
    client::Client,
    selection::{
        Selection, {self},
    },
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
    consent: Consent,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    client: Client,
}

impl Adopt {
    pub async fn run(self) -> Result<()> {
        let Self {
            consent,
            selection,
            client,
        } = self;
        let request = AdoptRequest::from(selection);
        ensure!(request.selector().is_ok(), selection::MISSING);
        let adopt = async |dry_run| -> Result<AdoptResponse> {
            let request = AdoptRequest {
                dry_run,
                ..request.clone()
            };
            let reply = client
                .call(async |fleet| fleet.adopt(request).await)
                .await?;
            Ok(reply.into_inner())
        };

        let mut reply = adopt(true).await?;
        changes::warn(&reply.warnings);
        if consent.is_given("adopt", &reply.results)? {
            let shown = reply.warnings;
            reply = adopt(false).await?;
            let shown: HashSet<_> = shown.iter().collect();
            changes::warn(reply.warnings.iter().filter(|it| !shown.contains(it)));
        }
        client.print(&reply, || {
            changes::table(&reply.results, "There is nothing to adopt.")
        })?;
        changes::ensure_none_failed(&reply.results)
    }
}
