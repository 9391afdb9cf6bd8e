//! What is said of an instance: how it is doing, what holds it up, and what has happened to it.

use std::fmt::Display;

use fleetward_model::{ObjectRef, Reason, State};

/// Keeps statuses, Events and summaries small, whatever an API server or a spec puts in them.
const MAX_MESSAGE_CHARS: usize = 1000;
const MAX_WARNINGS: usize = 10;
const MORE_WARNINGS: &str = "; and more warnings";

/// One thing that holds an instance up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    /// The child in question. `None` for what a stage [awaits](crate::Stage::awaiting).
    pub child: Option<ObjectRef>,
    /// What is the matter, and in which stage. Pruning is in none.
    pub readiness: Readiness,
}

/// Something that has happened to an instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Whether its type is `Warning`, and not `Normal`.
    pub is_warning: bool,
    /// What happened.
    pub reason: Reason,
    /// What happened, for people.
    pub message: String,
}

impl Event {
    /// An Event of the type `Normal`.
    pub fn normal(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            is_warning: false,
            reason,
            message: shortened(message.into()),
        }
    }

    /// An Event of the type `Warning`.
    pub fn warning(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            is_warning: true,
            ..Self::normal(reason, message)
        }
    }
}

/// How an instance is doing, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// The instance's state.
    pub state: State,
    /// The cause.
    pub reason: Reason,
    /// The cause, for people.
    pub message: String,
    /// The first stage that is not done, if the instance is held up in one.
    pub stage: Option<&'static str>,
    /// What [`warn`](Self::warn) has added.
    pub warnings: Vec<Warning>,
}

/// Something that people should know of an instance, though it holds nothing up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// The cause.
    pub reason: Reason,
    /// The cause, for people.
    pub message: String,
}

impl Readiness {
    /// A readiness outside any stage.
    pub fn new(state: State, reason: Reason, message: impl Into<String>) -> Self {
        Self {
            state,
            reason,
            message: shortened(message.into()),
            stage: None,
            warnings: Vec::new(),
        }
    }

    /// Adds a warning, which also ends the message, and becomes an Event when it is new. Past the
    /// tenth, the message only says that there are more.
    pub fn warn(&mut self, reason: Reason, message: impl Into<String>) {
        if self.warnings.len() >= MAX_WARNINGS {
            if !self.message.ends_with(MORE_WARNINGS) {
                self.message.push_str(MORE_WARNINGS);
            }
            return;
        }
        let message = shortened(message.into());
        if !self.message.is_empty() {
            self.message.push_str("; ");
        }
        self.message.push_str(&message);
        self.warnings.push(Warning { reason, message });
    }

    /// Whether it only tells what is awaited, with nothing wrong.
    pub fn is_wait(&self) -> bool {
        self.reason == Reason::Waiting
    }

    /// Nothing is wrong, and `message` says what is awaited.
    pub fn waiting(message: impl Into<String>) -> Self {
        Self::new(State::Progressing, Reason::Waiting, message)
    }

    /// `child` has failed because of `why`.
    pub fn child_failed(child: impl Display, why: &str) -> Self {
        Self::new(
            State::Failed,
            Reason::ChildFailed,
            format!("{child}: {why}"),
        )
    }

    /// Every child matches the spec and is healthy.
    pub fn ready() -> Self {
        Self::new(State::Ready, Reason::Ready, "")
    }
}

fn shortened(mut message: String) -> String {
    if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
        message.replace_range(end.., "…");
    }
    message
}

/// How many children a status message names.
pub(crate) const NAMED_BLOCKERS: usize = 3;

/// One readiness for all blockers, which come in the order of their stages. Failures lead.
pub fn sum_up(mut blockers: Vec<Readiness>) -> Option<Readiness> {
    let stage = blockers.first()?.stage;
    blockers.sort_by_key(|blocker| blocker.state != State::Failed);
    let mut messages: Vec<&str> = blockers
        .iter()
        .take(NAMED_BLOCKERS)
        .map(|blocker| &*blocker.message)
        .collect();
    let more = format!("and {} more", blockers.len() - messages.len());
    if blockers.len() > NAMED_BLOCKERS {
        messages.push(&more);
    }
    Some(Readiness {
        stage,
        ..Readiness::new(blockers[0].state, blockers[0].reason, messages.join("; "))
    })
}
