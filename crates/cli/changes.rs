//! What the commands that change instances share: a preview, the user's consent, and a table of results.

use std::io::{
    IsTerminal, {self},
};

use anyhow::{Context, Result, ensure};
use fleetward_api::v1::{ChangeOutcome, ChangeResult};

use crate::{
    output::{
        count, printable, {self},
    },
    table,
};

/// The flags that say whether to go on after the preview.
#[derive(clap::Args)]
pub struct Consent {
    /// Only show what would be done
    #[arg(long)]
    dry_run: bool,

    /// Do not ask first. Without a terminal, nothing is changed unless this is given
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    /// Whether to carry out `plan`. If that may be so, it is first shown on stderr.
    pub fn is_given(&self, verb: &str, plan: &[ChangeResult]) -> Result<bool> {
        if self.dry_run || with_outcome(plan, ChangeOutcome::Planned) == 0 {
            return Ok(false);
        }
        output::note(format_args!("{}\n", table(plan, "")));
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

/// A row for each result, or `otherwise` if there is none. `*` stands for a whole kind.
pub fn table(results: &[ChangeResult], otherwise: &str) -> String {
    if results.is_empty() {
        return otherwise.into();
    }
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

pub fn warn<'a>(warnings: impl IntoIterator<Item = &'a String>) {
    for warning in warnings {
        output::note(format_args!("warning: {}", printable(warning)));
    }
}

pub fn ensure_none_failed(results: &[ChangeResult]) -> Result<()> {
    let failed = with_outcome(results, ChangeOutcome::Failed);
    ensure!(
        failed == 0,
        "{failed} of {} failed",
        count(&results.len(), "change")
    );
    Ok(())
}

fn with_outcome(results: &[ChangeResult], outcome: ChangeOutcome) -> usize {
    results
        .iter()
        .filter(|result| result.outcome() == outcome)
        .count()
}
