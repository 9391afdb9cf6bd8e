//! Opens a process's ports, and keeps unprotected gRPC on this machine unless told otherwise.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use fleetward_api::{Security, access::AdminToken, client::Address};
use tokio::net::TcpListener;

use crate::{output, token};

/// Where a hub serves gRPC, and where workers and clients look for it.
pub const DEFAULT_HUB: &str = "127.0.0.1:7400";
/// A loopback port that the system picks.
pub const ANY_PORT: &str = "127.0.0.1:0";

/// The open ports of a hub or a worker.
pub struct Ports {
    pub grpc: TcpListener,
    pub http: TcpListener,
    admin_token: Option<AdminToken>,
}

impl Ports {
    /// Opens `--listen` and `--http`. The latter may be anywhere: its probes tell nothing, and the
    /// guard keeps its other pages closed where they would be unprotected.
    pub async fn open(listen: &Address, http: &Address) -> Result<Self> {
        Ok(Self {
            grpc: bind("--listen", listen).await?,
            http: bind("--http", http).await?,
            admin_token: None,
        })
    }

    /// Makes this user an admin of the hub behind these ports, for as long as they are kept. A hub
    /// that cannot keep a token still does its work.
    pub fn admit_own_user(&mut self, security: &mut Security) {
        security.admin_tokens = token::admin_tokens();
        let issue = || {
            let tokens = security.admin_tokens.as_ref();
            let address = reachable(self.grpc.local_addr()?);
            anyhow::Ok(tokens.context("there is no home folder")?.issue(address)?)
        };
        match issue() {
            Ok(issued) => self.admin_token = Some(issued),
            Err(error) => tracing::warn!(
                "nobody can steer this hub, since its admin token cannot be stored: {}; set \
                 XDG_STATE_HOME to a folder that it may write, or list callers in --tenants",
                output::explain(&error)
            ),
        }
    }

    /// Logs the addresses, which is the only way to learn a port that the system picked.
    pub fn announce(&self, role: &str) -> Result<()> {
        let (grpc, http) = (self.grpc.local_addr()?, self.http.local_addr()?);
        tracing::info!(%grpc, %http, "the {role} is listening");
        Ok(())
    }
}

/// Refuses an `address` beyond loopback unless `allowed`. `needs` says what would make it safe.
pub fn check_exposure(flag: &str, address: &Address, allowed: bool, needs: &str) -> Result<()> {
    ensure!(
        allowed || address.is_loopback(),
        "{flag} {address} is not a loopback address, so it needs {needs}; \
         pass --insecure to go without"
    );
    Ok(())
}

/// Where this machine reaches a listener that is bound to `bound`, which may be a wildcard.
pub fn local_address(bound: SocketAddr) -> Result<Address> {
    Ok(reachable(bound).to_string().parse()?)
}

fn reachable(mut bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() {
        bound.set_ip(match bound {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    bound
}

async fn bind(flag: &str, address: &Address) -> Result<TcpListener> {
    TcpListener::bind(address.to_string())
        .await
        .with_context(|| format!("cannot listen on {address} ({flag})"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::explain;

    #[tokio::test]
    async fn a_port_in_use_is_reported_with_its_flag() {
        let any = ANY_PORT.parse().unwrap();
        let first = Ports::open(&any, &any).await.unwrap();
        let taken = local_address(first.grpc.local_addr().unwrap()).unwrap();
        let error = explain(&Ports::open(&any, &taken).await.err().unwrap());
        let expected = format!("cannot listen on {taken} (--http): Address already in use");
        assert!(error.starts_with(&expected), "{error}");
    }

    #[test]
    fn only_loopback_is_allowed_without_insecure() {
        let allows = |address: &str, insecure| {
            check_exposure("--listen", &address.parse().unwrap(), insecure, "").is_ok()
        };
        assert!(allows("localhost:1", false) && allows("0.0.0.0:1", true));
        assert!(!allows("0.0.0.0:1", false) && !allows("[::]:1", false));
    }

    #[test]
    fn a_wildcard_is_reached_over_loopback() {
        let local = |bound: &str| local_address(bound.parse().unwrap()).unwrap().to_string();
        assert_eq!(
            ["0.0.0.0:1", "[::]:1", "127.0.0.2:1"].map(local),
            ["127.0.0.1:1", "[::1]:1", "127.0.0.2:1"]
        );
    }
}
