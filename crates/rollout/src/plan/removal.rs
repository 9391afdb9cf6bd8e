//! What becomes of the clusters that are deselected, or of all when the rollout is deleted.

use std::time::Duration;

use super::planner::{Change, Planner, Selection};
use crate::{
    member::Access,
    spec::OnRemoval,
    state::{Gate, Identity, Removal},
};

/// Removals from a greater share of the clusters within [`WINDOW`], and from more than one, need an approval.
const UNASKED_PERCENT: usize = 10;
const WINDOW: Duration = Duration::from_hours(1);

impl Planner<'_> {
    /// Whether the member has the rollout's set, as far as is known.
    pub fn has_set(&self, member: usize) -> bool {
        let cluster = self.members[member].cluster;
        match cluster.access {
            Access::Open => cluster.stamp().is_some(),
            _ => self.assignment(member).is_some(),
        }
    }

    /// Whether its objects are to go. Those of a cluster that only a new name deselects stay.
    pub fn is_leaving(&self, member: usize) -> bool {
        let cluster = self.members[member].cluster;
        let known_as = cluster
            .stamp()
            .map(|it| &it.cluster)
            .or(self.assignment(member).map(|it| &it.name));
        let is_selected = cluster
            .labels
            .as_ref()
            .is_ok_and(|it| self.state.policy.clusters.matches(it));
        self.state.policy.on_removal == OnRemoval::Delete
            && self.members[member].selection == Selection::Deselected
            && !matches!(cluster.access, Access::Barred(_))
            && self.has_set(member)
            && (known_as == Some(&cluster.name) || is_selected)
    }

    pub fn remove_deselected(&mut self) {
        let (mut begun, mut waiting) = (Vec::new(), Vec::new());
        for member in 0..self.members.len() {
            let Some(identity) = self.members[member].identity.clone() else {
                continue;
            };
            let has_begun = self
                .state
                .removals
                .get(&identity)
                .is_some_and(|it| it.over.is_some());
            if self.is_leaving(member) {
                if has_begun { &mut begun } else { &mut waiting }.push((member, identity));
            } else if self.members[member].cluster.access == Access::Open
                && self.members[member].selection != Selection::Unsure
            {
                self.end_removal(member, &identity, has_begun);
            }
        }
        let now = self.input.now;
        let is_under_way = |identity: &_| begun.iter().any(|it| it.1 == *identity);
        self.state
            .removals
            .retain(|identity, it| now < it.began_at + WINDOW || is_under_way(identity));
        if begun.is_empty() && waiting.is_empty() {
            return;
        }
        self.has_work |= self.input.is_deleted
            || begun
                .iter()
                .chain(&waiting)
                .any(|it| !self.is_skipped(it.0));

        let gone = self.state.removals.len() - begun.len();
        let total = (0..self.members.len())
            .filter(|it| self.has_set(*it))
            .count()
            + gone;
        let is_approved = waiting
            .iter()
            .all(|it| self.state.approved_removals.contains(&it.1));
        if !is_approved
            && gone + begun.len() + waiting.len() > (total * UNASKED_PERCENT / 100).max(1)
        {
            self.pending.gates.push(Gate::Removal(waiting.len()));
            self.pending.removals = waiting.drain(..).map(|it| it.1).collect();
        }
        let changing = begun.iter().filter(|it| !self.is_skipped(it.0)).count();
        let places = self
            .state
            .policy
            .max_concurrent
            .of(total)
            .saturating_sub(changing);
        waiting.retain(|it| self.members[it.0].absence.is_none());
        for (member, identity) in begun.into_iter().chain(waiting.into_iter().take(places)) {
            let cluster = self.members[member].cluster;
            let is_going = cluster
                .set
                .as_ref()
                .is_some_and(|it| it.metadata.is_terminating);
            if self.is_open() && cluster.access == Access::Open && !is_going {
                let earlier = self
                    .state
                    .removals
                    .get(&identity)
                    .filter(|it| it.over.is_some());
                self.events.extend(
                    earlier
                        .is_none()
                        .then(|| format!("the objects in {} are being removed", cluster.name)),
                );
                let removal = Removal {
                    began_at: earlier.map_or(now, |it| it.began_at),
                    over: Some(cluster.version()),
                };
                self.state.removals.insert(identity, removal);
                self.write(member, Change::Delete);
            }
        }
    }

    /// The member's set is gone, or is to stay after all.
    fn end_removal(&mut self, member: usize, identity: &Identity, has_begun: bool) {
        let (has_set, is_selected) = (
            self.has_set(member),
            self.members[member].selection == Selection::Selected,
        );
        self.state.approved_removals.remove(identity);
        if let Some(removal) = self.state.removals.get_mut(identity) {
            removal.over = None;
        }
        if !has_set && (has_begun || !is_selected) {
            self.state.clusters.remove(identity);
        } else if has_begun && is_selected {
            // The deletion may yet be on its way.
            self.rewrite(member);
        }
    }
}
