//! The client against small servers on loopback, which do what a real API server seldom does.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod certificates;
mod endless;
mod logins;
mod support;
mod watches;
