//! The settings of Tekton Triggers, by the ConfigMap that gets them.

use super::field::{
    Field,
    Type::{OneOf, Text},
    field,
};

#[rustfmt::skip]
pub const FEATURE_FLAGS: &[Field] = &[
    field("enable-api-fields", OneOf(&["stable", "alpha"]), "The least mature features that may be used.").or("stable"),
];

#[rustfmt::skip]
pub const DEFAULTS: &[Field] = &[
    field("default-service-account", Text, "The ServiceAccount of an EventListener that names none."),
];
