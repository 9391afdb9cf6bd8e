//! How a worker can fail.

use std::io;

use fleetward_api::client::Address;
use fleetward_model::InvalidSettings;

/// Why a worker ended before it was told to.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The hub will not have this worker, and asking again would not change that.
    #[error("the hub at {hub} refused this worker: {why}")]
    Refused {
        /// Where the hub listens.
        hub: Address,
        /// What it said.
        why: String,
    },
    /// The join token cannot be sent.
    #[error("the join token must be one line of printable ASCII")]
    Token,
    /// The hub's tenants file has a rule that this release does not know, and so could not enforce.
    #[error("this worker is too old for the hub's tenants file")]
    Tenants(#[from] InvalidSettings),
    /// An engine's own task panicked. The hub moves the shard once this process is gone.
    #[error("an engine panicked; the log above says where")]
    Panicked,
    /// The operating system refused threads or a socket.
    #[error("cannot start the worker")]
    Start(#[from] io::Error),
    /// The gRPC server failed.
    #[error("cannot serve gRPC")]
    Serve(#[from] tonic::transport::Error),
}
