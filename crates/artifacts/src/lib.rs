//! Fetches artifacts from web servers and OCI registries, for workers and for the hub.
//!
//! Every request, redirects and logins included, goes through one function (`http`), which holds it to
//! the tenant's sources and gives it only the login of its own host. That is why `oci-client`, which
//! follows redirects by itself, is not used.

mod archive;
mod cache;
mod fetcher;
mod http;
mod index;
mod oci;
mod repository;

pub use self::{archive::unpack, fetcher::Fetcher};
