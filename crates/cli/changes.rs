//! What the commands that change instances share: a preview, the user's consent, and a table of results.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use fleetward_api::v1::{ChangeOutcome, ChangeResult};
use prost::Name;

use crate::{
    client::Client,
    output::{self, count},
    selection::Selection,
    table,
};

/// The flags of a command that shows a preview, and asks before it goes on.
#[derive(clap::Args)]
pub struct Previewed {
    /// Only show what would be done
    #[arg(long)]
    dry_run: bool,

    /// Do not ask first. Without a terminal, nothing is changed unless this is given
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub client: Client,
}

impl Previewed {
    /// Whether to carry out `plan`. If that may be so, it is first shown on stderr.
    pub fn is_approved(&self, verb: &str, plan: &[ChangeResult]) -> Result<bool> {
        if self.dry_run || with_outcome(plan, ChangeOutcome::Planned) == 0 {
            return Ok(false);
        }
        output::note(format_args!("{}\n", table(plan)));
        if self.yes {
            return Ok(true);
        }
        ensure!(
            io::stdin().is_terminal() && io::stderr().is_terminal(),
            "nothing was changed, as there is no terminal to ask at: pass --yes to {verb} these"
        );
        output::note(format_args!("Type `yes` to {verb} these:"));
        let mut answer = String::new();
        io::stdin()
            .read_line(&mut answer)
            .context("cannot read the answer")?;
        let agreed = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        ensure!(agreed, "nothing was changed");
        Ok(true)
    }
}

/// Prints `reply`, with `none` in place of an empty table, and fails if any of its `results` did.
pub fn report(
    client: &Client,
    reply: &impl Name,
    results: &[ChangeResult],
    none: &str,
) -> Result<()> {
    client.print(reply, || match results {
        [] => none.into(),
        _ => table(results),
    })?;
    let failed = with_outcome(results, ChangeOutcome::Failed);
    let all = count(&results.len(), "change");
    ensure!(failed == 0, "{failed} of {all} failed");
    Ok(())
}

/// A row for each result. `*` stands for a whole kind.
fn table(results: &[ChangeResult]) -> String {
    let row = |result: &ChangeResult| {
        let instance = result.instance.clone().unwrap_or_default();
        let name = Some(instance.name).filter(|name| !name.is_empty());
        [
            instance.cluster,
            instance.kind,
            instance.namespace,
            name.unwrap_or_else(|| "*".into()),
            format!("{:?}", result.outcome()),
            result.message.clone(),
        ]
    };
    let header = ["CLUSTER", "KIND", "NAMESPACE", "NAME", "OUTCOME", "MESSAGE"];
    table::table(header, results.iter().map(row))
}

pub fn any_failed(results: &[ChangeResult]) -> bool {
    with_outcome(results, ChangeOutcome::Failed) > 0
}

fn with_outcome(results: &[ChangeResult], outcome: ChangeOutcome) -> usize {
    results.iter().filter(|it| it.outcome() == outcome).count()
}
