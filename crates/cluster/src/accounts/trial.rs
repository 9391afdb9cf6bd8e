//! Tries a worker's token where the worker would use it.

use fleetward_model::{ApiError, Cause};
use secrecy::ExposeSecret;

use super::{IssuedToken, probe};
use crate::{ApiServer, ConnectError, Endpoint, Token, kubeconfig::WORKERS};

/// Why workers could not use a cluster that the hub can.
#[derive(Debug, thiserror::Error)]
pub enum TrialError {
    /// The address answers, and does not know the token.
    #[error(
        "{server} refuses a token that the cluster has just issued for a worker ({cause}). \
         Authenticating proxies such as Rancher's do that: give workers the API server's own \
         address and CA under {WORKERS}"
    )]
    Refused {
        /// The workers' address.
        server: String,
        /// What it said.
        cause: Cause,
    },
    /// No answer came.
    #[error(transparent)]
    Api(ApiError),
    /// The workers' settings are unusable.
    #[error("the workers' address: {0}")]
    Client(#[from] ConnectError),
}

/// Checks that `endpoint` accepts the token of a bound account. With no token, only that it answers.
pub async fn try_as_worker(
    endpoint: &Endpoint,
    issued: Option<&IssuedToken>,
) -> Result<(), TrialError> {
    let token = Token::default();
    if let Some(issued) = issued {
        token.set(issued.secret.expose_secret());
    }
    let Err(ApiError { cause, .. }) = probe(&ApiServer::with_token(endpoint, token)?).await else {
        return Ok(());
    };
    let server = endpoint.server.clone();
    match cause {
        Cause::Unauthorized(_) | Cause::Forbidden(_) if issued.is_none() => Ok(()),
        // A proxy may take a token that it does not know for none at all.
        Cause::Unauthorized(_) | Cause::Forbidden(_) => Err(TrialError::Refused { server, cause }),
        _ => {
            let request = format!("reach {server} as a worker");
            Err(TrialError::Api(ApiError::new(request, cause)))
        }
    }
}
