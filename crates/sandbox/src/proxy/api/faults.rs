//! Rules that hold a request back, or answer it in the API server's place.

use std::sync::{Arc, Weak};

use http::StatusCode;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{oneshot, watch};

use super::request::{Predicate, Request};

#[derive(Default)]
pub(super) struct Faults {
    holds: Mutex<Vec<(Box<Predicate>, Hold)>>,
    /// A rule lasts as long as the guard that owns it.
    answers: Mutex<Vec<Weak<Answer>>>,
    pub(super) rewrites: Mutex<Vec<(Box<Predicate>, Arc<Rewrite>)>>,
}

pub(super) type Rewrite = dyn Fn(&mut Value) + Send + Sync;

impl Faults {
    pub(super) fn hold(&self, matches: Box<Predicate>) -> Held {
        let (arrival, arrived) = watch::channel(None);
        let (release, released) = oneshot::channel();
        self.holds
            .lock()
            .push((matches, Hold { arrival, released }));
        Held { arrived, release }
    }

    pub(super) fn answer(&self, matches: Box<Predicate>, code: StatusCode) -> Answering {
        let rule = Arc::new(Answer { matches, code });
        self.answers.lock().push(Arc::downgrade(&rule));
        Answering { _rule: rule }
    }

    pub(super) fn rewrite_for(&self, request: &Request) -> Option<Arc<Rewrite>> {
        let rewrites = self.rewrites.lock();
        let rule = rewrites.iter().find(|(matches, _)| matches(request));
        rule.map(|(_, change)| Arc::clone(change))
    }

    /// Uses up the oldest hold that matches `request`.
    pub(super) fn take_hold(&self, request: &Request) -> Option<Hold> {
        let mut holds = self.holds.lock();
        holds.retain(|(_, hold)| !hold.arrival.is_closed());
        let index = holds.iter().position(|(matches, _)| matches(request))?;
        Some(holds.remove(index).1)
    }

    pub(super) fn answer_for(&self, request: &Request) -> Option<StatusCode> {
        let mut answers = self.answers.lock();
        answers.retain(|rule| rule.strong_count() > 0);
        let mut live = answers.iter().filter_map(Weak::upgrade);
        live.find(|rule| (rule.matches)(request))
            .map(|rule| rule.code)
    }
}

struct Answer {
    matches: Box<Predicate>,
    code: StatusCode,
}

/// Keeps matching requests failing until it is dropped.
#[must_use = "requests pass again as soon as this is dropped"]
pub struct Answering {
    _rule: Arc<Answer>,
}

/// Where to report how the API server answered a held request.
type Reply = oneshot::Sender<StatusCode>;

/// The proxy's end of a [`Held`].
pub(super) struct Hold {
    arrival: watch::Sender<Option<Request>>,
    released: oneshot::Receiver<Reply>,
}

impl Hold {
    /// Announces `request` and waits to be let go. There is no reply if the [`Held`] was dropped.
    pub(super) async fn wait(self, request: Request) -> Option<Reply> {
        self.arrival.send_replace(Some(request));
        self.released.await.ok()
    }
}

/// One request that the proxy keeps from the API server. Dropping this lets it through.
#[derive(Debug)]
#[must_use = "the request passes as soon as this is dropped"]
pub struct Held {
    arrived: watch::Receiver<Option<Request>>,
    release: oneshot::Sender<Reply>,
}

impl Held {
    /// Waits until the proxy has the whole of a matching request.
    pub async fn arrived(&self) -> Request {
        let mut arrived = self.arrived.clone();
        let request = arrived.wait_for(Option::is_some).await.ok();
        request
            .and_then(|request| request.clone())
            .expect("the proxy outlives its held requests")
    }

    /// Forwards the request once it has arrived, even if its client has gone since, and returns the
    /// HTTP status that the API server answered with.
    pub async fn release(self) -> u16 {
        let (reply, replied) = oneshot::channel();
        // If the proxy is gone, so is `reply`, which the next line reports.
        let _ = self.release.send(reply);
        let code = replied.await.expect("the proxy outlives its held requests");
        code.as_u16()
    }
}
