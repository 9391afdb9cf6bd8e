//! Follows the objects of a kind that are in an engine's slots, as those come and go.
//!
//! The watch goes on through a change of slots, and new ones are listed beside it.

use std::sync::Arc;

use fleetward_cluster::{Change, Page};
use fleetward_driver::marks::{self, SLOT_LABEL};
use fleetward_model::{ApiError, Object, Resource, Scope, Slot, SlotSet};
use futures::{StreamExt, future::OptionFuture, stream::BoxStream};
use tokio::sync::watch;

use crate::{
    assignment::Assignment,
    shared::Shared,
    slot_updates::{Merge, Update},
};

/// What puts an object into a slot.
#[derive(Clone, Copy)]
pub(crate) enum SlotBy {
    /// The server can select these.
    Label,
    /// It cannot select these, so the others are dropped on arrival.
    Name,
}

pub(crate) struct SlotWatch {
    shared: Arc<Shared>,
    resource: Resource,
    slot_by: SlotBy,
    assignments: watch::Receiver<Arc<Assignment>>,
    scopes: watch::Sender<Scope>,
    /// `None` while there are no slots.
    changes: Option<BoxStream<'static, Change>>,
    /// Those of the list of new slots, while one is under way.
    pages: Option<BoxStream<'static, Result<Page, ApiError>>>,
    merge: Merge,
}

impl SlotWatch {
    pub fn new(shared: Arc<Shared>, resource: Resource, slot_by: SlotBy) -> Self {
        let mut assignments = shared.assignment.subscribe();
        let assignment = assignments.borrow_and_update().clone();
        let kind = resource.kind.kind.to_string();
        let slot_of = move |it: &Object| match slot_by {
            SlotBy::Label => marks::slot_of(it),
            SlotBy::Name => Some(Slot::of(
                &kind,
                it.namespace().unwrap_or_default(),
                it.name(),
            )),
        };
        let mut watch = Self {
            shared,
            resource,
            slot_by,
            assignments,
            scopes: watch::Sender::default(),
            changes: None,
            pages: None,
            merge: Merge::new(assignment, slot_of),
        };
        watch.restart();
        watch
    }

    /// The next update, and the generation of the assignment that it is for. It is cancel-safe.
    pub async fn next(&mut self) -> (u64, Update) {
        loop {
            if let Some(update) = self.merge.next() {
                return (self.merge.assignment.generation, update);
            }
            self.pages.take_if(|_| !self.merge.is_gaining());
            let changes = OptionFuture::from(self.changes.as_mut().map(StreamExt::next));
            let pages = OptionFuture::from(self.pages.as_mut().map(StreamExt::next));
            tokio::select! {
                Ok(()) = self.assignments.changed() => self.reassign(),
                Some(Some(change)) = changes => self.merge.take_change(change),
                Some(Some(page)) = pages => match page {
                    Ok(page) => self.merge.take_page(page),
                    // A whole watch tells of its failures, and tries again.
                    Err(_) => self.restart(),
                },
            }
        }
    }

    fn reassign(&mut self) {
        let assignment = self.assignments.borrow_and_update().clone();
        let slots = assignment.slots;
        let Some(gained) = self.merge.reassign(assignment) else {
            return self.restart();
        };
        if matches!(self.slot_by, SlotBy::Label) {
            self.scopes.send_replace(self.scope(slots));
        }
        let api = &self.shared.settings.api;
        self.pages = Some(api.pages(self.resource.clone(), self.scope(gained)));
    }

    fn restart(&mut self) {
        let slots = self.merge.assignment.slots;
        self.merge.lose_track();
        self.scopes.send_replace(self.scope(slots));
        let start =
            || (self.shared).watch_in_scopes(self.resource.clone(), self.scopes.subscribe());
        self.changes = (!slots.is_empty()).then(start);
    }

    fn scope(&self, slots: SlotSet) -> Scope {
        let slots: Vec<String> = slots.iter().map(|it| it.to_string()).collect();
        let labels = format!("{SLOT_LABEL} in ({})", slots.join(","));
        Scope {
            labels: matches!(self.slot_by, SlotBy::Label).then_some(labels),
            ..Scope::default()
        }
    }
}
