//! `fleetward rollout`.

mod history;
mod plan;
mod status;
mod steer;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use fleetward_api::v1::GetRolloutRequest;

use crate::client::Client;

/// Plan, follow and steer a rollout, which carries objects to many clusters in waves
#[derive(clap::Args)]
#[command(after_help = "\
A rollout is a FleetRollout in the home cluster. Create and edit it with kubectl.

Examples:
  fleetward rollout plan -f tracing.yaml
  fleetward rollout status tracing --watch
  fleetward rollout approve tracing --wave canary
  fleetward rollout undo tracing")]
pub struct Rollout {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    client: Client,
}

#[derive(clap::Subcommand)]
enum Action {
    Plan(plan::Plan),
    Status(status::Status),
    History(history::History),
    Approve(steer::Approve),
    Pause(steer::Pause),
    Resume(steer::Resume),
    Retry(steer::Retry),
    Undo(steer::Undo),
}

/// Names a rollout.
#[derive(clap::Args)]
struct Target {
    /// The rollout's name
    #[arg(value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    rollout: String,

    /// Its namespace
    #[arg(short, long, default_value = fleetward_model::NAMESPACE, value_parser = NonEmptyStringValueParser::new())]
    namespace: String,
}

impl From<Target> for GetRolloutRequest {
    fn from(
        Target {
            rollout: name,
            namespace,
        }: Target,
    ) -> Self {
        Self {
            namespace,
            name,
            ..Self::default()
        }
    }
}

impl Rollout {
    pub async fn run(self) -> Result<()> {
        let Self { action, client } = self;
        match action {
            Action::Plan(action) => action.run(&client).await,
            Action::Status(action) => action.run(&client).await,
            Action::History(action) => action.run(&client).await,
            Action::Approve(action) => action.run(&client).await,
            Action::Pause(action) => action.run(&client).await,
            Action::Resume(action) => action.run(&client).await,
            Action::Retry(action) => action.run(&client).await,
            Action::Undo(action) => action.run(&client).await,
        }
    }
}
