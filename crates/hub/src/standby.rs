//! A hub among several: it runs a term while it leads, and otherwise passes connections on.
//!
//! Passing on bytes, and not calls, covers every service and stream alike, so callers and workers
//! can reach any hub behind one address. Their TLS ends at the leader, which sees their certificates.

use fleetward_api::{Listener, client};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Election, Error, Hub,
    election::{Candidate, Leader},
    gateway::Way,
    term,
};

pub(crate) async fn run(
    hub: &Hub,
    election: &Election,
    listener: &Listener,
    stop: CancellationToken,
) -> Result<(), Error> {
    let mut candidate = Candidate::new(election, &hub.config.fleet);
    let leader = watch::Sender::default();
    let result = tokio::select! {
        () = candidate.campaign(&leader) => unreachable!("a campaign never ends"),
        result = follow(hub, leader.subscribe(), listener, &stop) => result,
    };
    candidate.resign().await;
    result
}

async fn follow(
    hub: &Hub,
    mut leader: watch::Receiver<Leader>,
    listener: &Listener,
    stop: &CancellationToken,
) -> Result<(), Error> {
    while !stop.is_cancelled() {
        let role = leader.borrow_and_update().clone();
        let over = stop.child_token();
        let acting = async {
            match role {
                Leader::This => {
                    tracing::info!("this hub leads");
                    return term::run(hub, listener, over.clone()).await;
                }
                Leader::Other(address) => {
                    tracing::info!(leader = %address.escape_default(), "this hub stands by");
                    let tls = hub.config.security.hub_tls.as_ref();
                    let _open = address
                        .parse()
                        .map(|leader| hub.gateway.open(Way::There(client::channel(&leader, tls))));
                    // Its end closes the connections, so that callers find the next leader.
                    over.run_until_cancelled(listener.relay(&address)).await;
                }
                // Callers wait in the listener's backlog until there is a leader.
                Leader::Unknown => over.cancelled().await,
            }
            Ok(())
        };
        let superseded = async {
            over.run_until_cancelled(leader.changed()).await;
            over.cancel();
            Ok(())
        };
        tokio::try_join!(acting, superseded)?;
    }
    Ok(())
}
