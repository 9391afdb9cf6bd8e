//! Follows an Instance's plans for `--wait`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use fleetward_kudo::{
    client::{self, Outcome},
    spec::{INSTANCE, PlanStatus, Status},
};
use fleetward_model::ApiError;
use humantime::format_duration;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::cluster::{Namespace, name_of};
use crate::output::{self, printable};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Prints each step's changes until `written` is at rest after a run that is not `superseded`.
pub async fn follow(
    namespace: &Namespace,
    written: &Value,
    superseded: &BTreeSet<String>,
    limit: Duration,
) -> Result<()> {
    let name = name_of(written);
    let history = client::finished_runs(written);
    let mut shown = Shown::default();
    let mut awaited = String::from("the cluster has not answered");
    let poll = async {
        loop {
            match namespace.get(&INSTANCE, &namespace.name, name).await {
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_outage) => {
                    awaited = error.to_string();
                }
                read => {
                    let is_ours = |it: &Value| it["metadata"]["uid"] == written["metadata"]["uid"];
                    let instance = read?.filter(is_ours).context("it has been deleted")?;
                    for plan in client::plans(&instance) {
                        if !history.contains(&plan.uid) {
                            shown.update(&plan)?;
                        }
                    }
                    match client::outcome(&instance, superseded) {
                        Outcome::Complete(plan) => {
                            return output::print(&printable(&format!("Plan {plan} is complete")));
                        }
                        Outcome::Failed(why) => bail!(printable(&why)),
                        Outcome::Pending(why) => awaited = why,
                    }
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    };
    match timeout(limit, poll).await {
        Ok(outcome) => outcome.with_context(|| format!("Instance {name}")),
        Err(_) => bail!(
            "Instance {name} has not finished in {}: {}",
            format_duration(limit),
            printable(&awaited)
        ),
    }
}

/// The last line for each step, by its run and its position.
#[derive(Default)]
struct Shown(BTreeMap<(String, usize), String>);

impl Shown {
    fn update(&mut self, plan: &PlanStatus) -> Result<()> {
        let steps = plan
            .phases
            .iter()
            .flat_map(|phase| phase.steps.iter().map(move |step| (phase, step)));
        for (position, (phase, step)) in steps.enumerate() {
            let path = format!("{}/{}/{}", plan.name, phase.name, step.name);
            let line = format!(
                "  {:<11}  {path}  {}",
                step.status.to_string(),
                step.message
            );
            let last = self.0.insert((plan.uid.clone(), position), line.clone());
            let has_begun = !matches!(step.status, Status::NeverRun | Status::Pending);
            if has_begun && last.as_ref() != Some(&line) {
                output::print(printable(&line).trim_end())?;
            }
        }
        Ok(())
    }
}
