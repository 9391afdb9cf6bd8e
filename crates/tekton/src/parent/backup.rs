//! A copy of a parent's state in its status, since `kubectl replace` drops the record.

use fleetward_driver::{Context, Record};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::status;

/// Its key in `status.annotations`. As an annotation, it is what a `TektonConfig` hands on to a
/// component that it makes again.
pub const STATE: &str = "fleetward.io/state";

pub fn write(status: &mut Value, record: &Record) {
    status::annotate(status, STATE, Some(&record.state.to_string()));
}

pub fn read(status: &Value) -> Option<&str> {
    status["annotations"][STATE].as_str()
}

/// The state in the record, or else in a copy.
pub fn recall<T: DeserializeOwned + Default>(context: &Context<'_>) -> T {
    if !context.record.state.is_null() {
        return context.record.state();
    }
    let status = context.instance.status();
    let copy = read(&status).or(context.instance.annotation(STATE));
    copy.and_then(|it| serde_json::from_str(it).ok())
        .unwrap_or_default()
}
