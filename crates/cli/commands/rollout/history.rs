//! `fleetward rollout history`.

use std::time::SystemTime;

use anyhow::Result;
use fleetward_api::v1::{GetRolloutRequest, Revision, RevisionEvent};

use super::Target;
use crate::{
    client::{Client, Fleet},
    table::table,
    views::age,
};

/// Enough to tell revisions with the same content from others.
const DIGEST_CHARS: usize = 12;

/// List a rollout's revisions, with what became of each and who approved it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleetward rollout history tracing")]
pub struct History {
    #[command(flatten)]
    target: Target,
}

impl History {
    pub async fn run(self, client: &Client) -> Result<()> {
        let reply = client
            .ask(Fleet::get_rollout, GetRolloutRequest::from(self.target))
            .await?;
        let (latest, now) = (
            reply.rollout.as_ref().map_or(0, |it| it.revision),
            SystemTime::now(),
        );
        let header = ["REVISION", "DIGEST", "OUTCOME", "CLUSTERS", "AGE", "NOTES"];
        client.print(&reply, || {
            table(
                header,
                reply.revisions.iter().map(|it| row(it, latest, now)),
            )
        })
    }
}

fn row(revision: &Revision, latest: u32, now: SystemTime) -> [String; 6] {
    let outcome = match (&revision.withdrawal, revision.completed_at) {
        (Some(_), _) => "Withdrawn",
        (None, Some(_)) => "Complete",
        (None, None) if revision.number == latest => "Open",
        (None, None) => "Superseded",
    };
    let by = |it: &RevisionEvent| {
        if it.by.is_empty() {
            String::new()
        } else {
            format!(" by {}", it.by)
        }
    };
    let approvals = revision
        .approvals
        .iter()
        .map(|it| format!("{} approved{}", it.description, by(it)));
    let withdrawal = revision
        .withdrawal
        .iter()
        .map(|it| format!("{}{}", it.description, by(it)));
    [
        revision.number.to_string(),
        revision.digest.chars().take(DIGEST_CHARS).collect(),
        outcome.into(),
        revision.clusters.to_string(),
        age(revision.created_at, now),
        approvals.chain(withdrawal).collect::<Vec<_>>().join("; "),
    ]
}
