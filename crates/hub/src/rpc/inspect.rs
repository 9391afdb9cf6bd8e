//! `DescribeInstance` and `Diff`: questions that only an instance's owner can answer.

use std::time::Duration;

use fleetward_api::v1::{
    self, Question, findings::Answer, join_request::Message as Up, join_response::Message as Down,
};
use fleetward_model::InstanceKey;
use tokio::time::timeout;

use crate::leader::Leader;

/// A description comes from memory.
const DESCRIBE_DEADLINE: Duration = Duration::from_secs(3);
/// A dry run may meet a slow admission webhook more than once.
const DIFF_DEADLINE: Duration = Duration::from_mins(2);

/// The reply lacks its `instance`, which the caller must be allowed to see.
pub(crate) async fn describe(leader: &Leader, key: &InstanceKey) -> v1::DescribeInstanceResponse {
    match ask(
        leader,
        key,
        (Question::Describe, String::new()),
        DESCRIBE_DEADLINE,
    )
    .await
    {
        Ok(Answer::Description(description)) => description,
        other => v1::DescribeInstanceResponse {
            unavailable: other.err().unwrap_or(MISUNDERSTOOD).into(),
            ..Default::default()
        },
    }
}

/// The reply lacks its `instance`, which the caller must be allowed to see. With a `draft`, it is of
/// that and not of what is stored.
pub(crate) async fn diff(
    leader: &Leader,
    key: &InstanceKey,
    draft: Option<String>,
) -> v1::DiffResponse {
    let question = draft.map_or((Question::Diff, String::new()), |it| {
        (Question::DiffDraft, it)
    });
    match ask(leader, key, question, DIFF_DEADLINE).await {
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
    leader: &Leader,
    key: &InstanceKey,
    (question, draft): (Question, String),
    deadline: Duration,
) -> Result<Answer, &'static str> {
    let (instance, question) = (Some(key.into()), question.into());
    let request = |id| {
        Down::Inquiry(v1::Inquiry {
            id,
            instance,
            question,
            draft,
        })
    };
    let response = leader.fleet.watcher(key).and_then(|it| it.ask(request));
    let response = response.ok_or("no live worker is watching it")?;
    let answer = timeout(deadline, response).await;
    let answer = answer.map_err(|_| "its owner did not answer in time")?;
    match answer.map_err(|_| "its owner has disconnected")? {
        Up::Findings(it) => it.answer.ok_or("its owner does not have it just now"),
        _ => Err(MISUNDERSTOOD),
    }
}
