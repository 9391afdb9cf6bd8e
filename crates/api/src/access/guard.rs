//! Turns credentials into a principal, under the callers that are in force.

use std::{sync::Arc, time::Duration};

use fleetward_model::tenancy::{Caller, Identity, Tenancy};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::{sync::watch, time::timeout};
use tonic::Status;

use super::{AdminTokens, Credentials, Principal, TokenReview, User, limits::Limits};
use crate::{Security, listener::Exposure, sockets::Priority, tls::ServerTls};

/// How often an open stream's token or certificate is checked again.
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);

/// Decides on the calls to one hub or one worker. It refuses all until it is told the callers.
#[derive(Clone)]
pub struct Guard {
    known: watch::Sender<Known>,
    review: Option<TokenReview>,
    admin_tokens: Option<AdminTokens>,
    pub(super) limits: Arc<Limits>,
}

#[derive(Clone)]
struct Known {
    tenancy: Option<Arc<Tenancy>>,
    /// Never unset, even on loopback: a proxy or a standby may bring anyone there.
    expects_callers: bool,
}

impl Guard {
    /// The guard of a process with this `security`.
    pub fn new(security: &Security) -> Self {
        let takes_certificates = security.tls.as_ref().is_some_and(ServerTls::knows_clients);
        Self {
            known: watch::Sender::new(Known {
                tenancy: None,
                expects_callers: takes_certificates || security.review.is_some(),
            }),
            review: security.review.clone(),
            admin_tokens: security.admin_tokens.clone(),
            limits: Arc::default(),
        }
    }

    /// Puts the callers of `tenancy` in force, for open streams too.
    pub fn set_tenancy(&self, tenancy: Arc<Tenancy>) {
        self.known.send_modify(|known| {
            known.expects_callers |= !tenancy.callers().is_empty();
            known.tenancy = Some(tenancy);
        });
    }

    pub(crate) async fn authenticate(
        &self,
        credentials: &Credentials,
    ) -> Result<Principal, Status> {
        let principal = self.identify(credentials).await?;
        if !principal.is_anonymous() {
            credentials.peer.place.raise(Priority::Caller);
        }
        Ok(principal)
    }

    async fn identify(&self, credentials: &Credentials) -> Result<Principal, Status> {
        let known = self.known.borrow().clone();
        let tenancy = known.tenancy.ok_or_else(|| {
            Status::unavailable("this worker has not joined a hub yet, so it knows no callers")
        })?;
        let callers = tenancy.callers();
        match credentials.peer.exposure {
            Exposure::Cleartext | Exposure::SkippedTls => {
                return Err(Status::permission_denied(
                    "beyond loopback, this needs TLS and callers, or a start with --insecure",
                ));
            }
            _ if !callers.is_empty() => {}
            Exposure::Local | Exposure::Accepted if !known.expects_callers => {
                // Any other token counts as none, so that a watch outlasts the hub's restart.
                return Ok(match (&self.admin_tokens, credentials.token()) {
                    (Some(tokens), Ok(Some(token))) if tokens.contains(&token).await => {
                        Principal::local_admin()
                    }
                    _ => Principal::anyone(),
                });
            }
            Exposure::Local | Exposure::Accepted | Exposure::Encrypted => {
                return Err(Status::permission_denied(
                    "the hub's tenants file (--tenants) lists no callers, so nobody is answered",
                ));
            }
        }
        let user = match credentials.token()? {
            Some(token) => {
                let digest = Sha256::digest(&token).into();
                if let Some(caller) = holder_of(&digest, callers) {
                    return Ok(Principal::new(caller, None));
                }
                let user = match &self.review {
                    Some(review) => review.user(&token, digest).await?,
                    None => None,
                };
                user.ok_or_else(|| Status::unauthenticated("the token is not accepted"))?
            }
            None => certified_user(credentials)?,
        };
        let caller = entry_for(&user, callers).ok_or_else(|| {
            let name = &user.name;
            Status::permission_denied(format!(
                "neither user {name:?} nor a group of theirs is a caller"
            ))
        })?;
        Ok(Principal::new(caller, Some(&user.name)))
    }

    /// Ends, with the reason, once `credentials` no longer give all that `principal` had.
    pub(super) async fn revocation(self, credentials: Credentials, principal: Principal) -> Status {
        let mut changes = self.known.subscribe();
        loop {
            match self.authenticate(&credentials).await {
                Ok(now) if now.includes(&principal) => {}
                Ok(now) => {
                    return Status::permission_denied(format!(
                        "the rights of {now} have changed; call again"
                    ));
                }
                Err(refusal) => return refusal,
            }
            let _ = timeout(RECHECK_INTERVAL, changes.changed()).await;
        }
    }
}

fn certified_user(credentials: &Credentials) -> Result<User, Status> {
    let (chain, tls) = credentials.peer.certificate.as_ref().ok_or_else(|| {
        Status::unauthenticated(
            "this needs a bearer token (--token-file) or a client certificate (--cert-file)",
        )
    })?;
    tls.user(chain).map_err(|why| {
        Status::unauthenticated(format!("the client certificate is not accepted: {why}"))
    })
}

/// Compares with every digest, each in constant time.
fn holder_of<'a>(digest: &[u8; 32], callers: &'a [Caller]) -> Option<&'a Caller> {
    callers
        .iter()
        .fold(None, |found, caller| match &caller.identity {
            Identity::Token(listed) if listed.ct_eq(digest).into() => Some(caller),
            _ => found,
        })
}

/// The user's own entry, or else the first one for a group of theirs. Entries never add up.
fn entry_for<'a>(user: &User, callers: &'a [Caller]) -> Option<&'a Caller> {
    let is_own = |it: &&Caller| matches!(&it.identity, Identity::User(name) if *name == user.name);
    let is_shared =
        |it: &&Caller| matches!(&it.identity, Identity::Group(name) if user.groups.contains(name));
    callers
        .iter()
        .find(is_own)
        .or_else(|| callers.iter().find(is_shared))
}

#[cfg(test)]
mod tests {
    use tonic::Code;

    use super::*;
    use crate::listener::Peer;

    const CALLERS: &str = "callers:
- { name: first, group: a, role: viewer }
- { name: second, group: b, role: admin }
- { name: own, user: named, role: operator }";

    #[test]
    fn a_users_own_entry_wins_and_then_the_first_group_in_the_file() {
        let tenancy = Tenancy::parse(CALLERS).unwrap();
        let entry = |name: &str, groups: &[&str]| {
            let groups = groups.iter().map(ToString::to_string).collect();
            let user = User {
                name: name.into(),
                groups,
            };
            entry_for(&user, tenancy.callers()).map(|it| &*it.name)
        };
        assert_eq!(entry("named", &["a", "b"]), Some("own"));
        assert_eq!(entry("other", &["b", "a"]), Some("first"));
        assert_eq!(entry("a", &["named"]), None);
    }

    #[tokio::test]
    async fn an_anonymous_call_is_answered_only_where_and_while_that_is_safe() {
        use Code::{Ok, PermissionDenied as Denied, Unauthenticated, Unavailable};

        // Before joining, with no callers, with some, and with none again.
        for (exposure, expected) in [
            (Exposure::Local, [Unavailable, Ok, Unauthenticated, Denied]),
            (
                Exposure::Accepted,
                [Unavailable, Ok, Unauthenticated, Denied],
            ),
            (
                Exposure::Encrypted,
                [Unavailable, Denied, Unauthenticated, Denied],
            ),
            (Exposure::Cleartext, [Unavailable, Denied, Denied, Denied]),
        ] {
            let guard = Guard::new(&Security::default());
            let (mut request, ()) = http::Request::new(()).into_parts();
            let address = ([127, 0, 0, 1], 1).into();
            request.extensions.insert(Peer {
                address,
                exposure,
                certificate: None,
                place: Arc::default(),
            });
            let credentials = Credentials::of(&request).unwrap();
            let files = [
                None,
                Some("tenants: []"),
                Some(CALLERS),
                Some("callers: []"),
            ];
            for (file, expected) in files.into_iter().zip(expected) {
                if let Some(file) = file {
                    guard.set_tenancy(Tenancy::parse(file).unwrap().into());
                }
                let outcome = guard.authenticate(&credentials).await;
                let code = outcome.map_or_else(|status| status.code(), |_| Ok);
                assert_eq!(code, expected, "{exposure:?} with {file:?}");
            }
        }
    }
}
