//! Runs the planner for every rollout in the home, with a task for each.

mod deliver;
mod error;
mod inputs;
mod observe;
mod preview;
mod publish;
mod resolve;
mod rollouts;
mod session;
mod set;
mod store;
mod task;

pub use self::error::Error;
pub use self::preview::{Draft, Preview};
pub use self::publish::Rollout;
pub use self::rollouts::Controller;
pub use self::session::{Home, Key, Members};
