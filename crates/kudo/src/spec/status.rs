//! How an Instance's plans have gone.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{is_default, nullable};

/// How far a plan, a phase or a step has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    /// It is part of a run, and has not begun.
    Pending,
    /// It has begun.
    InProgress,
    /// It met an error that may pass, and is tried again.
    Error,
    /// It is done.
    Complete,
    /// It has failed for good.
    FatalError,
    /// It has not been asked for. Any unknown word reads as this.
    #[default]
    #[serde(other)]
    NeverRun,
}

impl Status {
    /// Whether nothing follows it.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Complete | Self::FatalError)
    }
}

/// The latest run of each plan, by the plan's name.
pub(crate) type Plans = BTreeMap<String, PlanStatus>;

/// The plans in the `status` of an `Instance`.
pub(crate) fn plans_in(status: &Value) -> Plans {
    Plans::deserialize(&status["planStatus"]).unwrap_or_default()
}

/// The latest run of a plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlanStatus {
    /// The plan's name.
    pub name: String,
    /// How far it has come.
    pub status: Status,
    /// Why it failed, if no step is to blame.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// Tells this run from others.
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    /// When it last made progress.
    #[serde(skip_serializing_if = "is_default")]
    pub last_updated_timestamp: Option<Timestamp>,
    /// Its phases, in the order of their definition.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub phases: Vec<PhaseStatus>,
}

/// A phase in a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PhaseStatus {
    /// The phase's name.
    pub name: String,
    /// How far it has come.
    pub status: Status,
    /// What people should know of it.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// Its steps, in the order of their definition.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "nullable")]
    pub steps: Vec<StepStatus>,
}

/// A step in a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepStatus {
    /// The step's name.
    pub name: String,
    /// How far it has come.
    pub status: Status,
    /// The error that it met.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}
