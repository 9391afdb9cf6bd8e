//! `fleetward resync`.

use std::time::Duration;

use anyhow::{Result, ensure};
use fleetward_api::v1::{
    Instance, ResyncOutcome, ResyncRequest, ResyncResponse, ResyncResult, State,
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tonic::Status;

use crate::{
    client::{Client, Fleet},
    output::{count, printable},
    selection::Selection,
    table::table,
    views,
};

const BAR: &str = "Resyncing [{bar:30}] {pos}/{len} {elapsed} {msg}";
const TICK: Duration = Duration::from_millis(200);

/// Reconcile instances now, from fresh reads that trust no cache
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward resync jaeger/traces --cluster east -n shop --wait
  fleetward resync --all")]
pub struct Resync {
    /// Wait for the reconciles to end, and fail if an instance is then in the state Failed
    #[arg(long)]
    wait: bool,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    client: Client,
}

impl Resync {
    pub async fn run(self) -> Result<()> {
        let request = ResyncRequest {
            wait: self.wait,
            ..self.selection.request()?
        };
        let reply = self.client.call(async |fleet| resync(fleet, request).await);
        let reply = reply.await?;
        let results = &reply.results;
        self.client.print(&reply, || outcomes(results))?;
        let failed = results.iter().filter(|it| has_failed(it, self.wait));
        let (failed, all) = (failed.count(), count(&results.len(), "resync"));
        ensure!(failed == 0, "{failed} of {all} failed");
        Ok(())
    }
}

/// Gives the reply that `Resync` would. Failures are shown above the bar as they come.
///
/// Streams only for the sake of a bar that someone sees: a caller may have fewer streams than calls.
async fn resync(fleet: &mut Fleet, request: ResyncRequest) -> Result<ResyncResponse, Status> {
    let style = ProgressStyle::with_template(BAR).expect("the template is valid");
    let bar = ProgressBar::no_length()
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear);
    if !request.wait || bar.is_hidden() {
        return Ok(fleet.resync(request).await?.into_inner());
    }
    let mut replies = fleet.stream_resync(request).await?.into_inner();
    bar.enable_steady_tick(TICK);
    let (mut results, mut failed) = (Vec::new(), 0);
    while let Some(reply) = replies.message().await? {
        let result = reply.result.unwrap_or_default();
        bar.set_length(reply.total.into());
        bar.inc(1);
        if let Some(instance) = &result.instance
            && has_failed(&result, true)
        {
            failed += 1;
            bar.set_message(format!("{failed} failed"));
            let line = format!("failed: {}: {}", views::subject(instance), message(&result));
            bar.println(printable(&line));
        }
        results.push(result);
    }
    results.sort_by_cached_key(|it| it.instance.as_ref().map(Instance::key));
    Ok(ResyncResponse { results })
}

fn message(result: &ResyncResult) -> &str {
    match &result.instance {
        Some(instance) if result.message.is_empty() => &instance.message,
        _ => &result.message,
    }
}

/// Without waiting, an instance's state is from before the resync, and says nothing about it.
fn has_failed(result: &ResyncResult, waited: bool) -> bool {
    let state = result.instance.as_ref().map(Instance::state);
    match result.outcome() {
        ResyncOutcome::Failed | ResyncOutcome::NotOwned => true,
        _ => waited && state == Some(State::Failed),
    }
}

fn outcomes(results: &[ResyncResult]) -> String {
    let header = [
        "CLUSTER",
        "KIND",
        "NAMESPACE",
        "NAME",
        "WORKER",
        "OUTCOME",
        "WRITES",
        "STATE",
        "MESSAGE",
    ];
    let row = |result: &ResyncResult| {
        let instance = result.instance.clone().unwrap_or_default();
        let state = format!("{:?}", instance.state());
        let writes = match result.outcome() {
            ResyncOutcome::Queued | ResyncOutcome::NotOwned => String::new(),
            _ => result.writes.to_string(),
        };
        [
            instance.cluster,
            instance.kind,
            instance.namespace,
            instance.name,
            instance.worker,
            format!("{:?}", result.outcome()),
            writes,
            state,
            message(result).into(),
        ]
    };
    table(header, results.iter().map(row))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::parse_words;

    #[test]
    fn a_failed_instance_fails_only_a_resync_that_waited() {
        for (outcome, state, waited, expected) in [
            (ResyncOutcome::Queued, State::Failed, false, false),
            (ResyncOutcome::Completed, State::Failed, true, true),
            (ResyncOutcome::Completed, State::Progressing, true, false),
            (ResyncOutcome::Failed, State::Ready, true, true),
            (ResyncOutcome::NotOwned, State::Unknown, false, true),
        ] {
            let instance = Instance {
                state: state.into(),
                ..Instance::default()
            };
            let result = ResyncResult::new(instance, outcome, "");
            assert_eq!(has_failed(&result, waited), expected, "{result:?}");
        }
    }

    #[tokio::test]
    async fn the_whole_fleet_is_never_resynced_by_accident() {
        let error = parse_words::<Resync>("--wait")
            .unwrap()
            .run()
            .await
            .unwrap_err();
        assert!(error.to_string().ends_with("or pass --all"));
        assert!(parse_words::<Resync>("--cluster east --name=").is_err());
    }
}
