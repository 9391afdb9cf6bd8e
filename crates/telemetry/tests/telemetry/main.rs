//! Telemetry as an operator meets it: a process, its environment, its stderr and its collector.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod collector;
mod logs;
mod probes;
mod subject;
mod traces;
mod variables;
