//! `fleetward rollout approve`, `pause`, `resume`, `retry` and `undo`.

use anyhow::{Result, ensure};
use clap::value_parser;
use fleetward_api::v1::{
    ApproveRolloutRequest, PauseRolloutRequest, ResumeRolloutRequest, RetryRolloutRequest, Rollout,
    UndoRolloutRequest,
};

use super::Target;
use crate::{
    client::{Client, Fleet},
    output::printable,
};

/// Approve what a rollout is waiting for
#[derive(clap::Args)]
#[command(after_help = "\
`fleetward rollout status` shows what is waiting, with the flag that approves it.

Examples:
  fleetward rollout approve tracing --wave canary
  fleetward rollout approve tracing --wave canary --revision 7")]
pub struct Approve {
    #[command(flatten)]
    target: Target,

    /// Approve the start of this wave
    #[arg(long, value_name = "NAME")]
    wave: Option<String>,

    /// Approve the deletion of the instances and workloads that the revision drops
    #[arg(long)]
    drops: bool,

    /// Approve the removal of the rollout's objects from clusters, if it is from exactly this many
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    removals: Option<u32>,

    /// Approve only if this is the revision that is waiting
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    revision: Option<u32>,
}

/// Have a rollout start nothing more, and stop its timeouts and its soak
///
/// Workers go on repairing each cluster to the revision that it has.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleetward rollout pause tracing --reason 'change freeze'")]
pub struct Pause {
    #[command(flatten)]
    target: Target,

    /// Why, for those who find it paused. At most 200 characters
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

/// Let a paused rollout go on
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleetward rollout resume tracing")]
pub struct Resume {
    #[command(flatten)]
    target: Target,
}

/// Go on with a withdrawn revision, and give failed clusters their time anew
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleetward rollout retry tracing")]
pub struct Retry {
    #[command(flatten)]
    target: Target,
}

/// Withdraw the revision, and return every cluster to one that has completed
///
/// Clusters return in the reverse order of the waves, with no soak and no approval. The spec stays as
/// it is, and the rollout is halted until that changes or you run `retry`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward rollout undo tracing
  fleetward rollout undo tracing --to-revision 3")]
pub struct Undo {
    #[command(flatten)]
    target: Target,

    /// The revision to return to [default: the last one that completed before the rollout's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    to_revision: Option<u32>,
}

impl Approve {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Self {
            target: Target {
                rollout: name,
                namespace,
            },
            wave,
            drops,
            removals,
            revision,
        } = self;
        let given = [wave.is_some(), drops, removals.is_some()]
            .into_iter()
            .filter(|it| *it)
            .count();
        ensure!(
            given == 1,
            "give one of --wave, --drops and --removals; `fleetward rollout status` shows what is waiting"
        );
        let (wave, removals, revision) = (
            wave.unwrap_or_default(),
            removals.unwrap_or(0),
            revision.unwrap_or(0),
        );
        let request = ApproveRolloutRequest {
            namespace,
            name,
            wave,
            drops,
            removals,
            revision,
        };
        let reply = client.ask(Fleet::approve_rollout, request).await?;
        client.print(&reply, || told(reply.rollout.as_ref(), &reply.message))
    }
}

impl Pause {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Target {
            rollout: name,
            namespace,
        } = self.target;
        let request = PauseRolloutRequest {
            namespace,
            name,
            reason: self.reason.unwrap_or_default(),
        };
        let reply = client.ask(Fleet::pause_rollout, request).await?;
        client.print(&reply, || told(reply.rollout.as_ref(), &reply.message))
    }
}

impl Resume {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Target {
            rollout: name,
            namespace,
        } = self.target;
        let reply = client
            .ask(
                Fleet::resume_rollout,
                ResumeRolloutRequest { namespace, name },
            )
            .await?;
        client.print(&reply, || told(reply.rollout.as_ref(), &reply.message))
    }
}

impl Retry {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Target {
            rollout: name,
            namespace,
        } = self.target;
        let reply = client
            .ask(
                Fleet::retry_rollout,
                RetryRolloutRequest { namespace, name },
            )
            .await?;
        client.print(&reply, || told(reply.rollout.as_ref(), &reply.message))
    }
}

impl Undo {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Target {
            rollout: name,
            namespace,
        } = self.target;
        let request = UndoRolloutRequest {
            namespace,
            name,
            to_revision: self.to_revision.unwrap_or(0),
        };
        let reply = client.ask(Fleet::undo_rollout, request).await?;
        client.print(&reply, || told(reply.rollout.as_ref(), &reply.message))
    }
}

fn told(rollout: Option<&Rollout>, message: &str) -> String {
    printable(&rollout.map_or(message.into(), |it| {
        format!("Rollout {}/{}: {message}.", it.namespace, it.name)
    }))
}
