//! Fetched credentials, and how long they are good.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};

use crate::{tls::Identity, transport::bearer};

/// For one run of a plugin, or one renewal at an issuer.
pub(crate) const DEADLINE: Duration = Duration::from_secs(30);
/// However fast requests fail, fetches are this far apart.
pub(super) const PAUSE: Duration = Duration::from_secs(1);
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_mins(1);

/// What one fetch gave.
#[derive(Default)]
pub(crate) struct Issued {
    pub header: Option<HeaderValue>,
    pub identity: Option<Identity>,
    pub(super) expires_at: Option<Timestamp>,
    pub(super) renew_at: Option<Timestamp>,
    was_refused: AtomicBool,
}

impl Issued {
    pub(super) fn token(token: &str) -> Result<Self, String> {
        Ok(Self {
            header: Some(header(token)?),
            ..Self::default()
        })
    }

    pub(super) fn expiring(self, expires_at: Option<Timestamp>) -> Self {
        let margin = |at: Timestamp| {
            (at.duration_since(Timestamp::now()) / 2).clamp(SignedDuration::ZERO, RENEWAL_MARGIN)
        };
        Self {
            renew_at: expires_at.map(|at| at - margin(at)),
            expires_at,
            ..self
        }
    }

    /// Has them fetched again after `interval`, though they do not expire.
    pub(super) fn renewed_after(self, interval: SignedDuration) -> Self {
        let renew_at = Some(Timestamp::now() + interval);
        Self { renew_at, ..self }
    }

    /// Has the next request fetch new credentials.
    pub fn note_refusal(&self) {
        self.was_refused.store(true, Ordering::Relaxed);
    }

    /// Whether a server that refused `other` might accept these.
    pub fn differs_from(&self, other: &Self) -> bool {
        self.header != other.header || self.identity != other.identity
    }

    /// [`PAUSE`], unless they expire within it: a plugin may keep giving the same until they do.
    pub(super) fn pause(&self) -> Duration {
        let left = |at: Timestamp| Duration::try_from(at.duration_since(Timestamp::now())).ok();
        self.expires_at.and_then(left).unwrap_or(PAUSE).min(PAUSE)
    }

    pub(super) fn is_good_before(&self, end: Option<Timestamp>) -> bool {
        !self.was_refused.load(Ordering::Relaxed) && end.is_none_or(|end| Timestamp::now() < end)
    }
}

pub(super) fn header(token: &str) -> Result<HeaderValue, String> {
    let token = Some(token.trim()).filter(|token| !token.is_empty());
    token
        .and_then(bearer)
        .ok_or_else(|| "the token is not one line of text".into())
}
