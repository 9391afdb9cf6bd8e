//! Reads an API server's answers, within limits: one that never ends fails, and costs little.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use fleetward_model::{Cause, DecodeError, decode};
use http::{Response, StatusCode, header::RETRY_AFTER};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::core::Status;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::Semaphore;

use crate::error::{MAX_RETRY_AFTER, cause_of_status, unanswered};

/// For a whole answer, or one event of a watch. It is several times the largest object that etcd
/// stores, since JSON spells some bytes with six.
const MAX_ANSWER_BYTES: usize = 32 << 20;
const LARGE_BYTES: usize = 1 << 20;
const LARGE_AT_ONCE: usize = 2;

/// Lets only a few answers grow large at once. The others wait, and flow control holds back the
/// rest of them. Clones share the limit.
#[derive(Clone)]
pub(crate) struct LargeAnswers(Arc<Semaphore>);

impl Default for LargeAnswers {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(LARGE_AT_ONCE)))
    }
}

pub(crate) struct Answer {
    status: StatusCode,
    retry_after: Option<Duration>,
    body: Incoming,
    /// What has arrived beyond the last line.
    unread: Bytes,
    large: LargeAnswers,
}

impl Answer {
    pub fn new(response: Response<Incoming>, large: &LargeAnswers) -> Self {
        let (head, body) = response.into_parts();
        let header = head.headers.get(RETRY_AFTER);
        let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
        Self {
            status: head.status,
            retry_after: seconds.map(Duration::from_secs),
            body,
            unread: Bytes::new(),
            large: large.clone(),
        }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The answer itself, unless it is a refusal.
    pub async fn accepted(mut self) -> Result<Self, Cause> {
        if self.status.is_success() {
            return Ok(self);
        }
        let text = self.read_until(None).await?;
        let status = decode(&text).unwrap_or_else(|_| Status::failure(text.trim(), ""));
        let mut cause = cause_of_status(status.with_code(self.status.as_u16()));
        if let (Cause::Unavailable { retry_after, .. }, Some(asked)) =
            (&mut cause, self.retry_after)
        {
            *retry_after = asked.min(MAX_RETRY_AFTER);
        }
        Err(cause)
    }

    /// Decodes the whole of an answer that is no refusal.
    pub async fn decode<T: DeserializeOwned>(self) -> Result<T, Cause> {
        decode_answer(&self.accepted().await?.read_until(None).await?)
    }

    /// The next whole line, or `None` at the end.
    pub async fn line(&mut self) -> Result<Option<String>, Cause> {
        let line = self.read_until(Some(b'\n')).await?;
        Ok(line.ends_with('\n').then_some(line))
    }

    async fn read_until(&mut self, delimiter: Option<u8>) -> Result<String, Cause> {
        let (mut bytes, mut turn) = (Vec::new(), None);
        loop {
            let end = delimiter.and_then(|it| self.unread.iter().position(|byte| *byte == it));
            let length = end.map_or(self.unread.len(), |end| end + 1);
            if bytes.len() + length > MAX_ANSWER_BYTES {
                let limit = MAX_ANSWER_BYTES >> 20;
                let problem = format!("the answer is larger than {limit} MiB");
                return Err(Cause::TooLarge(problem));
            }
            if bytes.len() + length > LARGE_BYTES && turn.is_none() {
                turn = Some(self.large.0.acquire().await);
            }
            bytes.extend_from_slice(&self.unread.split_to(length));
            if self.unread.is_empty() {
                // Even an empty slice keeps the connection's buffer from being used again.
                self.unread = Bytes::new();
            }
            if end.is_some() {
                break;
            }
            let Some(frame) = self.body.frame().await else {
                break;
            };
            let frame = frame.map_err(unanswered)?;
            self.unread = frame.into_data().unwrap_or_default();
        }
        Ok(String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }
}

pub(crate) fn decode_answer<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Cause> {
    decode(json).map_err(|error| malformed(&error))
}

/// It names the field alone, since the value may be a secret.
pub(crate) fn malformed(error: &DecodeError) -> Cause {
    Cause::Unreachable(format!("the answer is malformed at {}", error.field))
}
