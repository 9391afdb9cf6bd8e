//! `fleetward rollout status`.

use std::{collections::BTreeMap, time::Duration};

use anstyle::Style;
use anyhow::{Result, bail};
use fleetward_api::v1::{
    Gate, GetRolloutRequest, Rollout, RolloutCluster, RolloutClusterState as State, RolloutPhase,
    WaveState,
};
use fleetward_model::{Reason, Selector};
use tokio::time::{Instant, sleep};
use tonic::Code;

use super::Target;
use crate::{
    client::{Client, Fleet},
    colour::{BOLD, Colour, GREEN, PLAIN, RED, YELLOW},
    output,
    output::printable,
    selection::ClusterSelection,
    table::table,
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A larger wave lists only the clusters that need a look, and no more than this many.
const ROWS_PER_WAVE: usize = 20;

/// Show a rollout's waves and clusters
#[derive(clap::Args)]
#[command(after_help = "\
With --watch, the exit code is 0 once the rollout is complete, and 1 once it has halted and its
clusters have come to rest. It waits through soaks, approvals and a change of hubs, and --timeout
then limits only how long the hub may be silent.

Examples:
  fleetward rollout status tracing
  fleetward rollout status tracing --watch
  fleetward rollout status agent -n team-a -l env=prod --all")]
pub struct Status {
    #[command(flatten)]
    target: Target,

    /// Draw the waves as they go, and exit with the outcome
    #[arg(short, long)]
    watch: bool,

    /// List every cluster, even of a wave that has more than 20
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    selection: ClusterSelection,
}

impl Status {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Selector {
            cluster,
            cluster_selector,
            ..
        } = self.selection.into();
        let request = GetRolloutRequest {
            cluster,
            cluster_selector,
            ..self.target.into()
        };
        let draw = |rollout: &Rollout| text(rollout, self.all, Colour::of_stdout());
        // A pipeline that has just applied an edit must not be told how the last one ended.
        let first = GetRolloutRequest {
            consistent: self.watch,
            ..request.clone()
        };
        let mut reply = client.ask(Fleet::get_rollout, first).await?;
        if !self.watch {
            return client.print(&reply, || draw(&reply.rollout.clone().unwrap_or_default()));
        }
        let (mut fleet, mut shown, mut answered_at) =
            (client.connect().await?, None, Instant::now());
        loop {
            let rollout = reply.rollout.clone().unwrap_or_default();
            // Until then, it would show how the last spec ended.
            let is_current = rollout.observed_generation == rollout.generation;
            if shown.as_ref() != Some(&rollout)
                && (is_current || rollout.reason == Reason::AwaitingSource)
            {
                let gap = if shown.is_some() { "\n" } else { "" };
                if !client.print_one(&reply, || format!("{gap}{}", draw(&rollout)))? {
                    return Ok(());
                }
                shown = Some(rollout.clone());
            }
            if let Some(outcome) = outcome(&rollout).filter(|_| is_current) {
                return outcome;
            }
            sleep(POLL_INTERVAL).await;
            match client
                .in_time(async { Ok(fleet.get_rollout(request.clone()).await) })
                .await?
            {
                Ok(next) => (reply, answered_at) = (next.into_inner(), Instant::now()),
                Err(status) if status.code() == Code::NotFound => {
                    output::note("The rollout has been deleted.");
                    return Ok(());
                }
                // Another hub is about to lead.
                Err(status)
                    if matches!(
                        status.code(),
                        Code::Unavailable | Code::Unknown | Code::Cancelled
                    ) && answered_at.elapsed() < client.timeout => {}
                Err(status) => return Err(client.failure(&status)),
            }
        }
    }
}

/// How the rollout has ended, if it has.
fn outcome(rollout: &Rollout) -> Option<Result<()>> {
    let is_moving = rollout
        .waves
        .iter()
        .flat_map(|it| &it.clusters)
        .any(|it| it.state() == State::Updating);
    let failure = || -> Result<()> { bail!("{}", printable(&rollout.message)) };
    match rollout.phase() {
        RolloutPhase::Complete if rollout.reason == Reason::Complete => Some(Ok(())),
        RolloutPhase::Complete => Some(failure()),
        RolloutPhase::Halted => (!is_moving).then(failure),
        _ => None,
    }
}

fn text(rollout: &Rollout, lists_all: bool, colour: Colour) -> String {
    let (phase, name) = (
        rollout.phase(),
        format!("{}/{}", rollout.namespace, rollout.name),
    );
    let style = match phase {
        RolloutPhase::Halted => RED,
        RolloutPhase::Complete => GREEN,
        _ => YELLOW,
    };
    let mut headline = format!("{phase:?}");
    if headline != rollout.reason {
        headline = format!("{headline} ({})", printable(&rollout.reason));
    }
    let mut lines = vec![
        format!(
            "{}: {}",
            colour.paint(BOLD, &printable(&name)),
            colour.paint(style, &headline)
        ),
        printable(&rollout.message),
    ];
    lines.extend((!rollout.error.is_empty()).then(|| {
        colour.paint(
            RED,
            &printable(&format!("This may be out of date: {}", rollout.error)),
        )
    }));
    let waves = rollout.waves.iter().map(|wave| {
        let state = if wave.state() == WaveState::Passed && wave.size == 0 {
            "Empty".into()
        } else {
            format!("{:?}", wave.state())
        };
        (
            format!(
                "Wave {}: {state}, {} of {} healthy with revision {}",
                wave.name, wave.healthy, wave.size, rollout.revision
            ),
            &wave.clusters,
        )
    });
    let others = (!rollout.other_clusters.is_empty())
        .then(|| ("In no wave".into(), &rollout.other_clusters));
    for (heading, clusters) in waves.chain(others) {
        lines.extend([String::new(), colour.paint(BOLD, &printable(&heading))]);
        lines.extend(
            cluster_lines(clusters, lists_all, colour)
                .into_iter()
                .map(|it| format!("  {it}")),
        );
    }
    for gate in &rollout.gates {
        lines.extend([
            String::new(),
            printable(&format!("To approve {}:", gate.description)),
        ]);
        lines.push(format!("  {}", printable(&approval(rollout, gate))));
    }
    lines.join("\n")
}

fn cluster_lines(clusters: &[RolloutCluster], lists_all: bool, colour: Colour) -> Vec<String> {
    let mut listed: Vec<_> = clusters.iter().collect();
    let mut rest = BTreeMap::<_, usize>::new();
    if listed.len() > ROWS_PER_WAVE && !lists_all {
        listed.sort_by_key(|it| (style_of(it.state()) != RED, it.message.is_empty()));
        let shown = listed
            .iter()
            .take(ROWS_PER_WAVE)
            .take_while(|it| !it.message.is_empty())
            .count();
        listed
            .drain(shown..)
            .for_each(|it| *rest.entry(format!("{:?}", it.state())).or_default() += 1);
    }
    let revision = |it: &RolloutCluster| {
        if it.revision == 0 {
            String::new()
        } else {
            it.revision.to_string()
        }
    };
    let rows = listed.iter().map(|it| {
        [
            it.name.clone(),
            revision(it),
            format!("{:?}", it.state()),
            it.message.clone(),
        ]
    });
    let table = table(["CLUSTER", "REVISION", "STATE", "MESSAGE"], rows);
    let styles = [PLAIN]
        .into_iter()
        .chain(listed.iter().map(|it| style_of(it.state())));
    let counts: Vec<_> = rest
        .iter()
        .map(|(state, count)| format!("{count} {state}"))
        .collect();
    let counts = (!counts.is_empty()).then(|| format!("Not listed: {}", counts.join(", ")));
    table
        .lines()
        .zip(styles)
        .map(|(line, style)| colour.paint(style, line))
        .chain(counts)
        .collect()
}

fn style_of(state: State) -> Style {
    match state {
        State::Failed | State::Unhealthy | State::RolledBack => RED,
        State::Updating | State::Unavailable | State::Removing | State::Ignored => YELLOW,
        State::Healthy => GREEN,
        State::Waiting | State::LeftBehind | State::Unspecified => PLAIN,
    }
}

/// The command that opens `gate`. Its names are Kubernetes' and a wave's, which need no quotes.
fn approval(rollout: &Rollout, gate: &Gate) -> String {
    let namespace = if rollout.namespace == fleetward_model::NAMESPACE {
        String::new()
    } else {
        format!(" -n {}", rollout.namespace)
    };
    let flags = match (&*gate.wave, gate.removals) {
        ("", 0) => "--drops".into(),
        ("", count) => format!("--removals {count}"),
        (wave, _) => format!("--wave {wave}"),
    };
    format!(
        "fleetward rollout approve {}{namespace} {flags} --revision {}",
        rollout.name, rollout.revision
    )
}

#[cfg(test)]
mod tests {
    use fleetward_api::v1::Wave;

    use super::*;

    #[test]
    fn a_large_wave_lists_what_needs_a_look_and_counts_the_rest() {
        let cluster = |n: u32| {
            let (state, message) = if n == 77 {
                (State::Failed, "it \x1b[2Jfailed")
            } else {
                (State::Healthy, "")
            };
            RolloutCluster {
                name: format!("c{n}"),
                revision: 2,
                state: state.into(),
                message: message.into(),
            }
        };
        let wave = Wave {
            name: "rest".into(),
            clusters: (0..1000).map(cluster).collect(),
            ..Wave::default()
        };
        let rollout = Rollout {
            waves: vec![wave],
            ..Rollout::default()
        };
        let short = text(&rollout, false, Colour::Off);
        assert!(
            short.contains("c77       2          Failed   it [2Jfailed\n  Not listed: 999 Healthy"),
            "{short}"
        );
        assert!(text(&rollout, true, Colour::Off).lines().count() > 1000);
    }
}
