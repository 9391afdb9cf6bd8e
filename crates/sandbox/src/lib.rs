//! Real Kubernetes control planes on loopback, for the demo, the tests and the benchmarks.
//!
//! A [`Sandbox`] is one etcd and an API server for each [`Cluster`], with RBAC and an audit log.
//! No pod ever runs: a simulated [`Node`] writes the status of workloads instead. [`TcpProxy`] and
//! [`ApiProxy`] put faults between a client and a server, and [`process::Guarded`] runs programs
//! that cannot outlive their parent.

mod api_server;
mod audit;
mod background;
mod binaries;
mod cluster;
mod controller_manager;
mod credentials;
mod error;
mod etcd;
mod files;
mod install;
mod kubeconfig;
mod listener;
mod node;
mod port;
pub mod process;
pub mod proxy;
mod sandbox;
mod startup;
pub mod tools;

pub use audit::AuditEntry;
pub use binaries::Binaries;
pub use cluster::Cluster;
pub use credentials::{ADMIN_USER, HUB_USER, NODE_USER};
pub use error::{Error, Result};
pub use install::Search;
pub use node::Node;
pub use port::Port;
pub use proxy::{ApiProxy, TcpProxy};
pub use sandbox::{Options, Sandbox};
