//! Changes of parameters that arrive while a plan runs.
//!
//! Each takes a place in the queue, under the names that it changed; the values stay in the spec.
//! So a later change is judged by itself, as it would be had the earlier one been accepted.

use std::collections::BTreeSet;

use super::{
    Schedule,
    change::{self, Change},
};
use crate::{
    memory::{Accepted, Request},
    spec::Values,
    version::Lookup,
};

impl Schedule {
    /// What the accepted spec will be once the queue is through. Changes that have been taken back,
    /// or edited into something else, leave the queue.
    pub(super) fn foresee(&mut self, current: &Lookup) -> Option<Accepted> {
        let mut foreseen = self.memory.accepted.clone()?;
        self.memory.queue.retain(|request| {
            if request.parameters.is_empty() {
                return true;
            }
            let mut next = foreseen.clone();
            copy(&request.parameters, &self.spec.parameters, &mut next);
            let version = current.as_ref().ok();
            match version.map(|it| change::update(&foreseen, next, it)) {
                Some(Ok(change)) if change.plan.as_ref() == Some(&request.plan) => {
                    foreseen = change.spec;
                    true
                }
                _ => false,
            }
        });
        Some(foreseen)
    }

    /// If other plans are under way, takes the plan out of a `change` of parameters, and queues it,
    /// or restarts it if it is the one that runs.
    pub(super) fn defer(&mut self, foreseen: &Accepted, change: &mut Change) {
        let is_busy = self.memory.running.is_some() || !self.memory.queue.is_empty();
        let Some(plan) = change.plan.take_if(|_| is_busy) else {
            return;
        };
        let request = Request {
            plan,
            after_change: false,
            parameters: change::changed(&foreseen.parameters, &change.spec.parameters),
        };
        if self.memory.is_running(&request.plan) {
            return self.serve(&request);
        }
        let mut queued = self.memory.queue.iter_mut();
        match queued.find(|it| it.plan == request.plan && !it.parameters.is_empty()) {
            Some(earlier) => earlier.parameters.extend(request.parameters),
            None => self.memory.queue.push(request),
        }
    }

    /// Accepts the values that `request` stands for, and starts its plan.
    pub(super) fn serve(&mut self, request: &Request) {
        if let Some(accepted) = &mut self.memory.accepted {
            copy(&request.parameters, &self.spec.parameters, accepted);
        }
        self.start(&request.plan);
    }
}

fn copy(names: &BTreeSet<String>, live: &Values, to: &mut Accepted) {
    for name in names {
        match live.get(name) {
            Some(value) => to.parameters.insert(name.clone(), value.clone()),
            None => to.parameters.remove(name),
        };
    }
}
