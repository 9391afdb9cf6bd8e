//! Passes a listener's connections on to another address, unopened.

use std::{future::pending, io, time::Duration};

use tokio::{
    io::{AsyncWriteExt, copy, split},
    net::TcpStream,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    Listener,
    sockets::{Priority, SILENCE_DEADLINE, Socket},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

impl Listener {
    /// Passes each connection on to the listener at `address`. It never ends, and dropping it closes
    /// the connections.
    pub async fn relay(&self, address: &str) {
        let mut relays = JoinSet::new();
        loop {
            let caller = Socket::accept(&self.socket).await;
            while relays.try_join_next().is_some() {}
            relays.spawn(relay(caller, address.to_owned()));
        }
    }
}

async fn relay(mut caller: Socket, address: String) -> io::Result<()> {
    caller.peek().await?;
    let place = caller.place.clone();
    place.raise(Priority::Anonymous);
    let mut upstream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    upstream.set_nodelay(true)?;
    let (mut from_caller, mut to_caller) = split(caller);
    let (mut from_upstream, mut to_upstream) = upstream.split();
    let requests = async {
        copy(&mut from_caller, &mut to_upstream).await?;
        to_upstream.shutdown().await?;
        pending().await
    };
    // Requests cannot be seen here, but the other listener keeps no connection this long without.
    let vouched = async {
        sleep(2 * SILENCE_DEADLINE).await;
        place.raise(Priority::Caller);
        pending().await
    };
    tokio::select! {
        // Once the other listener has closed it, the caller is not waited for.
        replies = copy(&mut from_upstream, &mut to_caller) => replies.map(drop),
        failed = requests => failed,
        never = vouched => never,
    }
}
