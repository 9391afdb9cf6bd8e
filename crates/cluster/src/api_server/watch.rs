//! Watches that never end, and say when they are in step with the server and when they are not.

use std::{sync::Arc, time::Duration, vec};

use fleetward_model::{ApiError, Backoff, Cause, Object, Resource, Scope};
use futures::{StreamExt, stream::BoxStream};
use http::{Request, Response, header};
use kube::{client::Body, core::Status};
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until};

use super::{
    Answer, ApiServer, Call, DEADLINE, ESCAPED, JSON, Pages, USER_AGENT, answer::decode_answer,
};
use crate::{
    error::{cause_of_error, cause_of_status, describe, within},
    transport::Connection,
};

/// The server ends each watch after this long, and it is resumed. A silence of [`DEADLINE`] thus
/// gives away a half-open connection even where there are no pings.
const WATCH_SECONDS: u32 = 30;
/// A watch that ends sooner did not time out: its server is stopping.
const FULL_TERM: Duration = Duration::from_secs(25);
const PAGE_DEADLINE: Duration = Duration::from_mins(1);
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
/// A watch that has held for this long starts its backoff anew.
const STEADY: Duration = Duration::from_secs(10);
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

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
    target: Target,
    state: State,
    /// Failures since the watch last held.
    failures: u32,
    /// The backoff: no list is asked for before this.
    resting_until: Instant,
}

struct Target {
    api: ApiServer,
    connection: Arc<Connection>,
    resource: Resource,
    scope: Scope,
}

enum State {
    Idle,
    Listing(Pages, vec::IntoIter<Object>),
    Following(Box<Position>),
}

struct Position {
    /// The resourceVersion of the last event.
    version: String,
    events: Answer,
    opened_at: Instant,
    listed_at: Instant,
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
        let watch = Watch {
            target: Target {
                api: self.clone(),
                connection: self.watch_streams.reserve(),
                resource,
                scope,
            },
            state: State::Idle,
            failures: 0,
            resting_until: Instant::now(),
        };
        futures::stream::unfold(watch, async |mut watch| Some((watch.next().await, watch))).boxed()
    }
}

impl Watch {
    async fn next(&mut self) -> Change {
        let broken = match self.advance().await {
            Ok(change) => return change,
            Err(broken) => broken,
        };
        let now = Instant::now();
        if matches!(&self.state, State::Following(it) if now - it.listed_at >= STEADY) {
            self.failures = 0;
        }
        self.failures = self.failures.saturating_add(1);
        self.resting_until = now + RETRY.delay(self.failures, rand::random());
        let Break::Failure(cause) = broken else {
            return self.begin_list();
        };
        let request = format!("watch {}", self.target.resource.qualified_name());
        let error = ApiError::new(request, self.target.api.restarts.interpret(cause, now));
        self.resting_until = self.resting_until.max(now + error.retry_after());
        self.state = State::Idle;
        Change::Failed(error)
    }

    fn begin_list(&mut self) -> Change {
        self.state = State::Listing(Pages::new(), vec::IntoIter::default());
        Change::Listing
    }

    async fn advance(&mut self) -> Result<Change, Break> {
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
                    let (version, now) = (required(version)?, Instant::now());
                    self.state = State::Following(Box::new(Position {
                        events: self.target.open(&version).await?,
                        version,
                        opened_at: now,
                        listed_at: now,
                    }));
                    return Ok(Change::Listed);
                }
                sleep_until(self.resting_until).await;
                let query = pages.query();
                let page = async { self.target.ask("list", &query).await?.decode().await };
                *objects = pages
                    .advance(within(PAGE_DEADLINE, page).await)?
                    .into_iter();
            },
            State::Following(position) => loop {
                if let Some(change) = position.step(&self.target).await? {
                    return Ok(change);
                }
            },
        }
    }
}

impl Position {
    /// Reads the next line.
    ///
    /// Only a watch that ran its full term is resumed. After any other end, the server may be one
    /// that was restored from a backup, where the version means something else.
    async fn step(&mut self, target: &Target) -> Result<Option<Change>, Break> {
        let Some(line) = within(DEADLINE, self.events.line()).await? else {
            if self.opened_at.elapsed() < FULL_TERM {
                return Err(Break::Routine);
            }
            self.opened_at = Instant::now();
            self.events = target.open(&self.version).await?;
            return Ok(None);
        };
        let event: Event<'_> = decode_answer(&line)?;
        let change: fn(Object) -> Option<Change> = match event.r#type {
            EventType::Added | EventType::Modified => |object| Some(Change::Seen(object)),
            EventType::Deleted => |object| Some(Change::Gone(object)),
            EventType::Bookmark => |_| None,
            EventType::Error => {
                let status: Status = decode_answer(event.object.get())?;
                return Err(cause_of_status(status).into());
            }
        };
        let object: Object = decode_answer(event.object.get())?;
        self.version = required(object.resource_version())?;
        Ok(change(object))
    }
}

impl Target {
    /// Opens a watch of what has happened since `version`.
    async fn open(&self, version: &str) -> Result<Answer, Cause> {
        let query = format!(
            "watch=true&timeoutSeconds={WATCH_SECONDS}&allowWatchBookmarks=true&resourceVersion={}",
            utf8_percent_encode(version, ESCAPED)
        );
        within(DEADLINE, self.ask("watch", &query)).await
    }

    async fn ask(&self, verb: &'static str, query: &str) -> Result<Answer, Cause> {
        let Self { api, scope, .. } = self;
        let namespace = scope.namespace.as_deref();
        let path = Call::new(verb, &self.resource, namespace, None).path()?;
        let name = scope.name.as_ref().map(|it| format!("metadata.name={it}"));
        let mut parameters = vec![query.to_owned()];
        for (key, selector) in [("labelSelector", &scope.labels), ("fieldSelector", &name)] {
            let escaped = selector.as_ref().map(|it| utf8_percent_encode(it, ESCAPED));
            parameters.extend(escaped.map(|it| format!("{key}={it}")));
        }
        let accept = match (scope.metadata_only, verb) {
            (false, _) => JSON,
            (true, "watch") => METADATA,
            (true, _) => METADATA_LIST,
        };
        let request = Request::get(format!("{path}?{}", parameters.join("&")))
            .header(header::ACCEPT, accept)
            .header(header::USER_AGENT, USER_AGENT)
            .extension(*self.connection)
            .body(Body::empty())
            .map_err(|error| Cause::Unreachable(describe(&error)))?;
        let response = api.client.send(request).await;
        let code = response.as_ref().ok().map(Response::status);
        api.requests.count(verb, &self.resource.plural, code);
        let answer = Answer::new(response.map_err(cause_of_error)?, &api.large_watch_answers);
        answer.accepted().await
    }
}

fn required(version: &str) -> Result<String, Cause> {
    let missing = || Cause::Unreachable("the answer has no resourceVersion".into());
    (!version.is_empty())
        .then(|| version.into())
        .ok_or_else(missing)
}
