//! Watches that never end, and say when they are in step with the server and when they are not.

use std::{future::pending, time::Duration, vec};

use fleetward_model::{ApiError, Backoff, Cause, Object, Resource, Scope};
use futures::{StreamExt, stream::BoxStream};
use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::watch::Receiver,
    time::{Instant, sleep_until},
};

use super::{
    Answer, ApiServer, Pages,
    answer::{decode_answer, malformed},
    collection::Collection,
};
use crate::error::{cause_of_status, within};

/// A watch that ends more than this before its term did not time out: its server is stopping.
const TERM_SLACK: Duration = Duration::from_secs(5);
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
/// A watch that has held for this long starts its backoff anew.
const STEADY: Duration = Duration::from_secs(10);

/// One event of a watch.
#[derive(Debug)]
pub enum Change {
    /// A list begins. Events may have been missed before it.
    Listing,
    /// The object was listed, added or changed.
    Seen(Object),
    /// The list is complete, and is being followed: what it did not show does not exist.
    Listed,
    /// The object is gone, or has left the scope.
    Gone(Object),
    /// The watch is out of step until its next complete list.
    Failed(ApiError),
}

struct Watch {
    collection: Collection,
    /// The scopes that are to replace the collection's.
    scopes: Option<Receiver<Scope>>,
    state: State,
    /// Failures since the watch last held.
    failures: u32,
    /// The backoff: no list is asked for before this.
    resting_until: Instant,
}

enum State {
    Idle,
    Listing(Pages, vec::IntoIter<Object>),
    /// Since a list that ended at this time.
    Following(Position, Instant),
}

struct Position {
    /// The resourceVersion of the last event.
    version: String,
    events: Answer,
    opened_at: Instant,
    term: Duration,
}

/// Why a watch has to list again.
enum Break {
    Failure(Cause),
    /// It fell behind compaction, or its server is stopping. Neither is a fault.
    Routine,
}

impl From<Cause> for Break {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Unavailable { code: 410, .. } => Self::Routine,
            cause => Self::Failure(cause),
        }
    }
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl ApiServer {
    /// Lists a kind in pages and then follows it. After any failure it backs off and lists again.
    pub fn watch(&self, resource: Resource, scope: Scope) -> BoxStream<'static, Change> {
        Watch::start(Collection::new(self, resource, scope), None)
    }

    /// As [`watch`](Self::watch), in a scope that changes. A list keeps the scope in which it began.
    /// Otherwise the watch goes on from its last event in the new one, and does not show the objects
    /// that were there before.
    pub fn watch_in_scopes(
        &self,
        resource: Resource,
        scopes: Receiver<Scope>,
    ) -> BoxStream<'static, Change> {
        let scope = scopes.borrow().clone();
        Watch::start(Collection::new(self, resource, scope), Some(scopes))
    }
}

impl Watch {
    fn start(
        collection: Collection,
        scopes: Option<Receiver<Scope>>,
    ) -> BoxStream<'static, Change> {
        let watch = Box::new(Self {
            collection,
            scopes,
            state: State::Idle,
            failures: 0,
            resting_until: Instant::now(),
        });
        futures::stream::unfold(watch, async |mut watch| Some((watch.next().await, watch))).boxed()
    }

    async fn next(&mut self) -> Change {
        let broken = match self.advance().await {
            Ok(change) => return change,
            Err(broken) => broken,
        };
        let now = Instant::now();
        if matches!(self.state, State::Following(_, listed_at) if now - listed_at >= STEADY) {
            self.failures = 0;
        }
        self.failures = self.failures.saturating_add(1);
        self.resting_until = now + RETRY.delay(self.failures, rand::random());
        let Break::Failure(cause) = broken else {
            return self.begin_list();
        };
        let Collection { api, resource, .. } = &self.collection;
        let request = format!("watch {}", resource.qualified_name());
        let error = ApiError::new(request, api.restarts.interpret(cause, now));
        self.resting_until = self.resting_until.max(now + error.retry_after());
        self.state = State::Idle;
        Change::Failed(error)
    }

    fn begin_list(&mut self) -> Change {
        if let Some(scopes) = &mut self.scopes {
            self.collection.scope = scopes.borrow_and_update().clone();
        }
        self.state = State::Listing(Pages::new(), vec::IntoIter::default());
        Change::Listing
    }

    async fn advance(&mut self) -> Result<Change, Break> {
        let collection = &mut self.collection;
        match &mut self.state {
            State::Idle => {
                sleep_until(self.resting_until).await;
                Ok(self.begin_list())
            }
            State::Listing(pages, objects) => loop {
                if let Some(object) = objects.next() {
                    return Ok(Change::Seen(object));
                }
                if let Some(version) = &pages.version {
                    let position = Position::open(collection, required(version)?).await?;
                    self.state = State::Following(position, Instant::now());
                    return Ok(Change::Listed);
                }
                sleep_until(self.resting_until).await;
                *objects = collection.page(pages).await?.into_iter();
            },
            State::Following(position, _) => loop {
                // A server need not send any bookmark, so only a silence past the term means anything.
                let silence = position.term + TERM_SLACK;
                let line = tokio::select! {
                    biased;
                    scope = next_scope(self.scopes.as_mut()) => {
                        collection.scope = scope;
                        None
                    }
                    line = within(silence, position.events.line()) => position.unless_cut_short(line?)?,
                };
                match line {
                    Some(line) if let Some(change) = position.take_in(&line)? => return Ok(change),
                    Some(_) => {}
                    None => {
                        *position = Position::open(collection, position.version.clone()).await?;
                    }
                }
            },
        }
    }
}

impl Position {
    async fn open(collection: &Collection, version: String) -> Result<Self, Cause> {
        let term = collection.api.watch_term.pick();
        Ok(Self {
            opened_at: Instant::now(),
            term,
            events: collection.events(&version, term).await?,
            version,
        })
    }

    /// Only a watch that ran its full term is resumed. After any other end, the server may be one
    /// that was restored from a backup, where the version means something else.
    fn unless_cut_short(&self, line: Option<String>) -> Result<Option<String>, Break> {
        if line.is_none() && self.opened_at.elapsed() + TERM_SLACK < self.term {
            return Err(Break::Routine);
        }
        Ok(line)
    }

    fn take_in(&mut self, line: &str) -> Result<Option<Change>, Break> {
        let event: Event<'_> = decode_answer(line)?;
        let change: fn(Object) -> Option<Change> = match event.r#type {
            EventType::Added | EventType::Modified => |object| Some(Change::Seen(object)),
            EventType::Deleted => |object| Some(Change::Gone(object)),
            EventType::Bookmark => |_| None,
            EventType::Error => {
                let status: Status = decode_answer(event.object.get())?;
                return Err(cause_of_status(status).into());
            }
        };
        let object = Object::try_from(event.object.to_owned()).map_err(|it| malformed(&it))?;
        self.version = required(object.resource_version())?;
        Ok(change(object))
    }
}

async fn next_scope(scopes: Option<&mut Receiver<Scope>>) -> Scope {
    if let Some(scopes) = scopes
        && scopes.changed().await.is_ok()
    {
        return scopes.borrow_and_update().clone();
    }
    pending().await
}

fn required(version: &str) -> Result<String, Cause> {
    let missing = || Cause::Unreachable("the answer has no resourceVersion".into());
    (!version.is_empty())
        .then(|| version.into())
        .ok_or_else(missing)
}
