//! Who works on what: the ownership protocol, the placement of slots, and a worker's fair queue.
//!
//! Nothing here does I/O. Time and randomness are passed in, so every rule can be tested with
//! values, and the ownership protocol can be simulated as it really runs.

pub mod ownership;
pub mod placement;
mod queue;

pub use queue::Queue;
