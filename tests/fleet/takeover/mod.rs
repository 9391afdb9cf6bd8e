//! Moving instances from their operators to Fleetward, on to newer images, and back.

mod adopt;
mod definitions;
mod first_contact;
pub mod operator;
mod races;
mod release;
mod uninstall;
mod upgrade;

use fleetward_api::v1::Instance;
use serde_json::Value;

use crate::support::{Fleet, Space};

const CRD: &str = "CustomResourceDefinition";
const JAEGERS: &str = "jaegers.jaegertracing.io";

/// Runs a command that must succeed, and returns its reply.
async fn change(fleet: &Fleet, args: &[&str]) -> Value {
    let args = [args, &["--yes", "-o", "json"]].concat();
    fleet.cli(&args).await.json()
}

async fn until_reason(fleet: &Fleet, space: &Space, name: &str, reason: &str) -> Instance {
    (fleet.until_instance(space, name, |it| it.reason == reason)).await
}

#[tokio::test]
async fn a_name_that_matches_nothing_is_an_error() {
    let fleet = crate::support::shared().await;
    for command in ["adopt", "release", "upgrade"] {
        let output = fleet.cli(&[command, "jaeger/typo", "--yes"]).await;
        output.assert_fails_with(&["no instance", "typo"]);
    }
}
