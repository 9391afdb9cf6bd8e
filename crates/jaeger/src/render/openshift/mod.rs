//! What an instance has only on OpenShift. Elsewhere, everything here renders nothing.

pub mod login;
pub mod proxy;
pub mod route;
pub mod trust;
