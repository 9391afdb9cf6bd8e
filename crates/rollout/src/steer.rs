//! What `approve`, `pause`, `resume`, `retry` and `undo` do to a rollout's state.

use std::collections::BTreeSet;

use crate::{
    state::{Act, Approval, Cause, Gate, Identity, Revision, Stage, State},
    view::some_of,
};

/// What someone asks of a rollout.
#[derive(Clone, Debug)]
pub enum Command {
    /// Opens a gate that is waiting, if that is for this revision or none is given.
    Approve(Subject, Option<u64>),
    /// Starts nothing more, and stops the clocks.
    Pause,
    /// Undoes that.
    Resume,
    /// Goes on with a withdrawn revision, and gives failed clusters their time anew.
    Retry,
    /// Returns every cluster to this revision, or to the last that completed.
    Undo(Option<u64>),
}

/// What an approval is meant for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The wave of this name.
    Wave(String),
    /// The objects that the revision drops.
    Drops,
    /// The removal from exactly this many clusters.
    Removal(usize),
}

/// What the last plan found waiting.
#[derive(Clone, Debug, Default)]
pub struct Pending {
    pub gates: Vec<Gate>,
    /// The clusters that [`Gate::Removal`] counts.
    pub removals: BTreeSet<Identity>,
}

impl State {
    /// Carries `command` out. Returns what it did or why it did nothing, for people.
    pub fn steer(
        &mut self,
        command: &Command,
        act: Act,
        pending: &Pending,
    ) -> Result<String, String> {
        match command {
            Command::Approve(subject, revision) => self.approve(subject, *revision, act, pending),
            Command::Pause if self.pause.is_some() => Ok("it is paused already".into()),
            Command::Pause => {
                self.pause = Some(act);
                Ok("paused".into())
            }
            Command::Resume if self.pause.is_none() && self.latest().withdrawal.is_some() => {
                Err("it is not paused, but halted: use retry or undo".into())
            }
            Command::Resume => Ok(self
                .pause
                .take()
                .map_or("it is not paused", |_| "resumed")
                .into()),
            Command::Retry => self.retry(&act),
            Command::Undo(revision) => self.undo(*revision, act),
        }
    }

    fn approve(
        &mut self,
        subject: &Subject,
        revision: Option<u64>,
        act: Act,
        pending: &Pending,
    ) -> Result<String, String> {
        let number = self.latest().number;
        if let Some(other) = revision.filter(|it| *it != number) {
            return Err(format!("the latest revision is {number}, not {other}"));
        }
        let is_meant = |gate: &&Gate| match (gate, subject) {
            (Gate::Wave(name), Subject::Wave(meant)) => name == meant,
            (Gate::Removal(count), Subject::Removal(meant)) => count == meant,
            (gate, subject) => matches!(gate, Gate::Drops(_)) && *subject == Subject::Drops,
        };
        let Some(gate) = pending.gates.iter().find(is_meant).cloned() else {
            let waiting = pending
                .gates
                .iter()
                .map(|it| format!("{} ({})", it.describe(), it.flags()));
            return Err(match &*some_of(waiting) {
                "" => "nothing waits for an approval".into(),
                waiting => format!("that needs no approval now. What does: {waiting}"),
            });
        };
        if let Gate::Removal(_) = gate {
            self.approved_removals
                .extend(pending.removals.iter().cloned());
        }
        let done = format!("approved {}, for revision {number}", gate.describe());
        self.latest_mut().approvals.push(Approval { gate, act });
        Ok(done)
    }

    fn retry(&mut self, act: &Act) -> Result<String, String> {
        let latest = self.latest().clone();
        if latest.is_undone {
            // Its waves and approvals are those of a run that has ended.
            let Revision {
                number,
                digest,
                written,
                generation,
                ..
            } = latest;
            self.add(Revision {
                digest,
                written,
                generation,
                created_at: act.at,
                ..Revision::default()
            });
            return Ok(format!(
                "revision {number} starts again at the first wave, as revision {}",
                number + 1
            ));
        }
        let mut clusters = 0;
        for assignment in self
            .clusters
            .values_mut()
            .filter(|it| matches!(it.stage, Stage::Failed(_)))
        {
            (assignment.stage, clusters) = (Stage::UnderWay, clusters + 1);
        }
        for noted in self.ahead.values_mut().filter(|it| **it == latest.number) {
            (*noted, clusters) = (0, clusters + 1);
        }
        let revision = self.latest_mut();
        revision.failures.clear();
        match (revision.withdrawal.take(), clusters) {
            (Some(_), _) => Ok(format!("revision {} goes on", latest.number)),
            (None, 0) => Err("the revision is not withdrawn, and no cluster has failed".into()),
            (None, clusters) => Ok(format!("trying again in {clusters} of its clusters")),
        }
    }

    fn undo(&mut self, revision: Option<u64>, act: Act) -> Result<String, String> {
        let latest = self.latest().number;
        let target = revision.or(self.undo).or(self.last_complete(latest));
        let completed = self
            .revisions
            .iter()
            .filter(|it| it.completed_at.is_some() && it.number < latest);
        let completed: Vec<_> = completed.map(|it| it.number).collect();
        let Some(target) = target.filter(|it| completed.contains(it)) else {
            return Err(match &*completed {
                [] => "no earlier revision has completed, so there is none to return to".into(),
                numbers => format!(
                    "choose an earlier revision that has completed: {}",
                    some_of(numbers.iter().rev())
                ),
            });
        };
        let act = Act {
            note: format!("undone to revision {target}"),
            ..act
        };
        for revision in self.revisions.iter_mut().filter(|it| it.number >= target) {
            revision.is_undone = revision.number > target;
            if revision.is_undone {
                revision.withdrawal.get_or_insert_with(|| act.clone());
            } else {
                revision.withdrawal = None;
            }
        }
        // Asking again is how someone has an undo go on past its failures.
        for assignment in self
            .clusters
            .values_mut()
            .filter(|it| it.cause == Cause::Undo && matches!(it.stage, Stage::Failed(_)))
        {
            assignment.cause = Cause::Rollback;
        }
        (self.undo, self.pause) = (Some(target), None);
        Ok(format!(
            "revision {latest} is withdrawn, and every cluster returns to revision {target}"
        ))
    }
}
