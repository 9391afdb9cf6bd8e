//! Remembers how the collector and the query service last ran.
//!
//! `production` and `streaming` use the same Deployments, and so do Jaeger 1 and 2. A move between
//! them can only be told from any other edit by what came before.

use fleetward_driver::Record;
use serde_json::Value;

use crate::spec::{Spec, Strategy};

const FIELD: &str = "layout";

/// A strategy and Jaeger's major version, as stored in the record. It is null for all-in-one, which
/// shares its Deployment with no other strategy.
#[derive(PartialEq, Eq)]
pub struct Layout(Value);

impl Layout {
    pub fn wanted(spec: &Spec) -> Self {
        let version = if spec.runs_jaeger_2 { 2 } else { 1 };
        Self(match spec.strategy() {
            Strategy::AllInOne => Value::Null,
            Strategy::Production => format!("production/{version}").into(),
            Strategy::Streaming => format!("streaming/{version}").into(),
        })
    }

    /// The layout that the instance has yet to leave for this one.
    pub fn outgoing(&self, record: &Record) -> Option<Self> {
        let stored = Self(record.state[FIELD].clone());
        (stored.0.is_string() && stored != *self).then_some(stored)
    }

    /// Adds the layout to the state that `record` already has.
    pub fn store(self, record: &mut Record) {
        if !self.0.is_null() {
            record.state[FIELD] = self.0;
        } else if let Some(state) = record.state.as_object_mut() {
            state.remove(FIELD);
        }
    }
}
