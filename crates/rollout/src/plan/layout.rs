//! Says which wave each selected cluster is in.

use super::planner::{Cohort, Planner, Selection};
use crate::{spec::Wave, view::WaveState};

impl Planner<'_> {
    /// A cluster is in the first wave that takes it.
    pub fn lay_out_waves(&mut self) {
        let mut left = self.those(Selection::Selected);
        for wave in &self.state.policy.waves {
            let matches = |it: &usize| {
                wave.clusters
                    .as_ref()
                    .is_none_or(|selector| selector.matches(self.labels(*it)))
            };
            let mut members: Vec<usize> = left.iter().copied().filter(matches).collect();
            if let Some(limit) = wave.limit {
                members = self.choose(wave, limit.of(members.len()), members);
            }
            left.retain(|it| members.binary_search(it).is_err());
            self.waves.push(Cohort {
                members,
                state: WaveState::Waiting,
            });
        }
    }

    /// Those of `candidates` that a wave with a `limit` takes, in their order.
    fn choose(&self, wave: &Wave, limit: usize, mut candidates: Vec<usize>) -> Vec<usize> {
        let latest = self.state.latest();
        let taken_for = |member: usize| {
            let (revision, name) = self.assignment(member)?.wave.as_ref()?;
            (*name == wave.name).then_some(*revision)
        };
        let is_taken = |member: &usize| taken_for(*member) == Some(latest.number);
        if latest.passed.contains(&wave.name) {
            candidates.retain(is_taken);
            return candidates;
        }
        // One that vanishes after its write keeps its place. Otherwise a revision that takes clusters
        // down would be offered one after another.
        let absence = |member: &usize| self.members[*member].absence.as_ref();
        let counts =
            |member: &usize| absence(member).is_none_or(|it| it.is_unseen && is_taken(member));
        // The same clusters go first each time, so that a fix reaches those that need it.
        candidates.sort_by_key(|it| (!counts(it), !is_taken(it), taken_for(*it).is_none()));
        let kept = candidates
            .iter()
            .filter(|it| counts(it) && is_taken(it))
            .count();
        match candidates.iter().filter(|it| counts(it)).count() {
            // The wave has clusters all the same, and must wait for one.
            0 => candidates.truncate(limit),
            available => candidates.truncate(limit.min(available).max(kept)),
        }
        candidates.sort_unstable();
        candidates
    }
}
