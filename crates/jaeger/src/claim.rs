//! The label by which Jaeger's operators divide instances among themselves.

/// The operator skips an instance on which this label names someone else, and so do we.
pub const LABEL: &str = "jaegertracing.io/operated-by";
pub const CLAIMANT: &str = "fleetward-system.fleetward";
