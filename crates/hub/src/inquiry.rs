//! `DescribeInstance` and `Diff`: questions that only an instance's owner can answer.

use std::time::Duration;

use fleetward_api::v1::{
    Question,
    findings::Answer,
    join_response::Message,
    {self},
};
use fleetward_model::InstanceKey;
use tokio::{sync::oneshot, time::timeout};

use crate::{fleet::Fleet, term::Term};

/// A description comes from memory. A worker of an earlier release never answers.
const DESCRIBE_DEADLINE: Duration = Duration::from_secs(3);
/// A dry run may meet a slow admission webhook more than once.
const DIFF_DEADLINE: Duration = Duration::from_mins(2);

/// The reply lacks its `instance`, which the caller must be allowed to see.
pub(crate) async fn describe(term: &Term, key: &InstanceKey) -> v1::DescribeInstanceResponse {
    match ask(term, key, Question::Describe, DESCRIBE_DEADLINE).await {
        Ok(Answer::Description(description)) => description,
        other => v1::DescribeInstanceResponse {
            unavailable: other.err().unwrap_or(MISUNDERSTOOD).into(),
            ..Default::default()
        },
    }
}

/// The reply lacks its `instance`, which the caller must be allowed to see.
pub(crate) async fn diff(term: &Term, key: &InstanceKey) -> v1::DiffResponse {
    match ask(term, key, Question::Diff, DIFF_DEADLINE).await {
        Ok(Answer::Diff(diff)) => diff,
        other => v1::DiffResponse {
            state: v1::State::Unknown.into(),
            error: other.err().unwrap_or(MISUNDERSTOOD).into(),
            ..Default::default()
        },
    }
}

const MISUNDERSTOOD: &str = "its owner answered another question";

async fn ask(
    term: &Term,
    key: &InstanceKey,
    question: Question,
    deadline: Duration,
) -> Result<Answer, &'static str> {
    let findings = send(&mut term.fleet.lock(), key, question);
    let findings = findings.ok_or("no live worker is watching it")?;
    let answer = timeout(deadline, findings).await;
    let answer = answer.map_err(|_| "its owner did not answer in time")?;
    let answer = answer.map_err(|_| "its owner has disconnected")?;
    answer.ok_or("its owner does not have it just now")
}

fn send(
    fleet: &mut Fleet,
    key: &InstanceKey,
    question: Question,
) -> Option<oneshot::Receiver<Option<Answer>>> {
    let id = fleet.next_serial();
    let owner = fleet.index.watcher(key)?;
    let stream = fleet.workers.get_mut(owner)?.stream.as_mut()?;
    let (waiter, findings) = oneshot::channel();
    stream.inquiries.retain(|_, waiter| !waiter.is_closed());
    stream.inquiries.insert(id, waiter);
    let inquiry = v1::Inquiry {
        id,
        instance: Some(key.into()),
        question: question.into(),
    };
    stream.outbox.send(Message::Inquiry(inquiry).into()).ok()?;
    Some(findings)
}
