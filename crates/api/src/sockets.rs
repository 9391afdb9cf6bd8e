//! Bounds the connections that a process has accepted, so that they never use up its descriptors.
//!
//! Past the bound, a new connection closes the oldest that has not shown who it is. So a flood of
//! connections displaces only its own, and callers and probes still get in.

use std::{
    collections::BTreeMap,
    future::{pending, poll_fn},
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU8, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Fuse, FusedFuture},
};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, SemaphorePermit},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

/// For a connection's TLS handshake and the head of its first request.
pub(crate) const SILENCE_DEADLINE: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: usize = 16_384;
/// For connections that are closing, and for the next one of each listener.
const HEADROOM: usize = 128;

/// One for all listeners, since the limit on descriptors is the process's.
static SOCKETS: LazyLock<Sockets> = LazyLock::new(|| {
    let descriptors = getrlimit(Resource::Nofile).current;
    let descriptors = descriptors.and_then(|it| usize::try_from(it).ok());
    // A standby needs two for each connection, and the rest are for clusters and files.
    let bound = descriptors.map_or(MAX_CONNECTIONS, |it| (it / 4).min(MAX_CONNECTIONS));
    Sockets {
        bound,
        descriptors: Semaphore::new(bound + HEADROOM),
        open: Mutex::default(),
    }
});

/// What a connection has shown of who it is.
#[derive(Clone, Copy)]
pub(crate) enum Priority {
    Silent,
    /// It has sent a request.
    Anonymous,
    Caller,
    /// It has joined, and is never closed to make room.
    Worker,
}

/// One connection's place among the open ones.
#[derive(Default)]
pub(crate) struct Place {
    priority: AtomicU8,
    displaced: CancellationToken,
}

impl Place {
    pub fn raise(&self, priority: Priority) {
        self.priority.fetch_max(priority as u8, Ordering::Relaxed);
    }

    fn priority(&self) -> u8 {
        self.priority.load(Ordering::Relaxed)
    }

    /// Ends when the connection is to be closed.
    async fn lost(self: Arc<Self>) {
        let silence = async {
            sleep(SILENCE_DEADLINE).await;
            if self.priority() > Priority::Silent as u8 {
                pending::<()>().await;
            }
        };
        self.displaced.run_until_cancelled(silence).await;
    }
}

struct Sockets {
    bound: usize,
    descriptors: Semaphore,
    /// By serial number, so the oldest comes first.
    open: Mutex<(u64, BTreeMap<u64, Arc<Place>>)>,
}

impl Sockets {
    fn add(&self, place: Arc<Place>) -> u64 {
        let (latest, open) = &mut *self.open.lock();
        if open.len() >= self.bound {
            // Every connection is silent at first. Were those to go first, a flood that says
            // anything at all would have each newcomer closed by the next.
            let rank = |it: &Place| it.priority().max(Priority::Anonymous as u8);
            let least = (open.iter().map(|(serial, it)| (rank(it), *serial)))
                .min()
                .filter(|(priority, _)| *priority < Priority::Worker as u8);
            if let Some(least) = least.and_then(|(_, serial)| open.remove(&serial)) {
                tracing::debug!(bound = self.bound, "a connection is closed to make room");
                least.displaced.cancel();
            }
        }
        *latest += 1;
        open.insert(*latest, place);
        *latest
    }
}

/// An accepted connection, whose reads and writes fail once it has lost its place.
pub(crate) struct Socket {
    stream: TcpStream,
    pub address: SocketAddr,
    pub place: Arc<Place>,
    lost: Fuse<BoxFuture<'static, ()>>,
    serial: u64,
    _descriptor: SemaphorePermit<'static>,
}

impl Socket {
    /// The next connection. None is lost if the future is dropped.
    pub async fn accept(listener: &TcpListener) -> Self {
        let descriptor = SOCKETS.descriptors.acquire().await;
        let descriptor = descriptor.expect("the semaphore is never closed");
        let (stream, address) = loop {
            match listener.accept().await {
                Ok(accepted) if accepted.0.set_nodelay(true).is_ok() => break accepted,
                Ok(_) => {}
                // Out of file descriptors, most likely.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        };
        let place = Arc::<Place>::default();
        Self {
            stream,
            address,
            lost: place.clone().lost().boxed().fuse(),
            serial: SOCKETS.add(place.clone()),
            place,
            _descriptor: descriptor,
        }
    }

    /// The first byte, which is left to be read.
    pub async fn peek(&mut self) -> io::Result<u8> {
        let mut first = [0];
        let peeked = poll_fn(|cx| {
            self.check(cx)?;
            self.stream.poll_peek(cx, &mut ReadBuf::new(&mut first))
        });
        match peeked.await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(first[0]),
        }
    }

    fn check(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if self.lost.is_terminated() || self.lost.poll_unpin(cx).is_ready() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        SOCKETS.open.lock().1.remove(&self.serial);
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.check(cx)?;
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check(cx)?;
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newcomer_outlasts_a_flood_that_has_sent_requests_and_a_caller_outlasts_both() {
        let sockets = Sockets {
            bound: 4,
            descriptors: Semaphore::new(0),
            open: Mutex::default(),
        };
        let open = |priority| {
            let place = Arc::<Place>::default();
            sockets.add(place.clone());
            place.raise(priority);
            place
        };
        let (flood, newcomer) = (Priority::Anonymous, Priority::Silent);
        let places = [Priority::Caller, flood, flood, newcomer, flood, flood].map(open);
        assert_eq!(
            places.map(|it| it.displaced.is_cancelled()),
            [false, true, true, false, false, false]
        );
    }
}
