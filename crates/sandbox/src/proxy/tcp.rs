//! A TCP proxy that can be cut, silenced, or left half open.

use std::{io, net::SocketAddr};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
};

use crate::{Result, listener::Listener};

const BUFFER_BYTES: usize = 16 * 1024;

/// A network link that a test can break. It forwards everything until told otherwise.
///
/// Bytes sent after a call that breaks the link has returned are not forwarded.
#[derive(Debug)]
pub struct TcpProxy {
    link: watch::Sender<Link>,
    listener: Listener,
}

#[derive(Clone, Copy, Debug)]
struct Link {
    upstream: SocketAddr,
    mode: Mode,
    /// These count events, so that a connection learns of one even if the link has healed since.
    cuts: u64,
    stalls: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Pass,
    Cut,
    Blackhole,
}

impl TcpProxy {
    /// Listens on a free loopback port and forwards to `upstream`.
    pub async fn start(upstream: SocketAddr) -> Result<Self> {
        let link = watch::Sender::new(Link {
            upstream,
            mode: Mode::Pass,
            cuts: 0,
            stalls: 0,
        });
        let shared = link.clone();
        let listener = Listener::start(move |client| {
            let connection = Connection {
                opened: *shared.borrow(),
                link: shared.clone(),
            };
            connection.serve(client)
        })
        .await?;
        Ok(Self { link, listener })
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Resets every open connection, and each new one as it arrives, until [`TcpProxy::heal`].
    pub fn cut(&self) {
        self.link.send_modify(|link| {
            link.mode = Mode::Cut;
            link.cuts += 1;
        });
    }

    /// Accepts connections and keeps them open, but forwards nothing, not even a close.
    ///
    /// As after a real partition, what was sent meanwhile arrives on [`TcpProxy::heal`].
    pub fn blackhole(&self) {
        self.link.send_modify(|link| link.mode = Mode::Blackhole);
    }

    /// Silences the open connections for good without closing them, as a NAT does when it forgets
    /// them. New connections are not affected.
    pub fn stall_open_connections(&self) {
        self.link.send_modify(|link| link.stalls += 1);
    }

    /// Forwards again after [`TcpProxy::cut`] or [`TcpProxy::blackhole`].
    pub fn heal(&self) {
        self.link.send_modify(|link| link.mode = Mode::Pass);
    }

    /// Sends new connections to `upstream`. Those that are open stay where they are.
    pub fn retarget(&self, upstream: SocketAddr) {
        self.link.send_modify(|link| link.upstream = upstream);
    }
}

struct Connection {
    link: watch::Sender<Link>,
    /// The link as it was when this connection was accepted.
    opened: Link,
}

impl Connection {
    async fn serve(self, mut client: TcpStream) {
        let closed_cleanly = tokio::select! {
            _ = self.until(|link| self.is_cut(link)) => false,
            outcome = self.forward(&mut client) => outcome.is_ok(),
        };
        if !closed_cleanly {
            // Makes the close a reset.
            let _ = client.set_zero_linger();
        }
    }

    async fn forward(&self, client: &mut TcpStream) -> io::Result<()> {
        let link = self.until(|link| self.is_flowing(link)).await;
        let mut server = TcpStream::connect(link.upstream).await?;
        server.set_nodelay(true)?;
        let (from_client, to_client) = client.split();
        let (from_server, to_server) = server.split();
        tokio::try_join!(
            self.pump(from_client, to_server),
            self.pump(from_server, to_client),
        )?;
        Ok(())
    }

    async fn pump(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let read = from.read(&mut buffer).await;
            // A close or an error waits here as data does: a silent link carries no news at all.
            self.until(|link| self.is_flowing(link)).await;
            match read? {
                0 => return to.shutdown().await,
                length => to.write_all(&buffer[..length]).await?,
            }
        }
    }

    fn is_cut(&self, link: &Link) -> bool {
        self.opened.mode == Mode::Cut || link.cuts != self.opened.cuts
    }

    fn is_flowing(&self, link: &Link) -> bool {
        link.mode == Mode::Pass && link.stalls == self.opened.stalls && !self.is_cut(link)
    }

    async fn until(&self, condition: impl FnMut(&Link) -> bool) -> Link {
        let mut changes = self.link.subscribe();
        let link = changes.wait_for(condition).await;
        *link.expect("this connection holds a sender")
    }
}
