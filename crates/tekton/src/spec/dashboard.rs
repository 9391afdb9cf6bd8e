//! The settings of Tekton Dashboard.

use super::field::{
    Field,
    Type::{Bool, Text},
    field,
};

#[rustfmt::skip]
pub(super) const OTHERS: &[Field] = &[
    field("readonly", Bool, "Whether the dashboard only shows, and can change nothing.").or("false"),
];

#[rustfmt::skip]
pub const FLAGS: &[Field] = &[
    field("external-logs", Text, "The URL from which it reads the logs of pods that are gone."),
];
