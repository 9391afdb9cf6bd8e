//! Accepts connections, and notes for each what the guard needs to know of it.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{Stream, stream};
use rustls::pki_types::CertificateDer;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpListener,
    task::JoinSet,
};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tonic::transport::server::Connected;

use crate::{
    access::{AdminTokens, TokenReview},
    sockets::{Place, Socket},
    tls::{ClientTls, Protocol, ServerTls},
};

/// The first byte of every TLS connection.
const HANDSHAKE_RECORD: u8 = 0x16;

/// How a hub or a worker protects its connections. The default suits loopback alone.
#[derive(Clone, Default)]
pub struct Security {
    /// The TLS of its listeners.
    pub tls: Option<ServerTls>,
    /// The TLS with which it reaches the leading hub.
    pub hub_tls: Option<ClientTls>,
    /// Who vouches for bearer tokens that the tenants file does not list.
    pub review: Option<TokenReview>,
    /// What makes its own user an admin while there are no callers.
    pub admin_tokens: Option<AdminTokens>,
    /// Whether to answer beyond loopback without TLS, or without callers.
    pub insecure: bool,
}

/// How a connection came in, which decides who may be answered on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exposure {
    /// The listener is on loopback.
    Local,
    /// It is not, and `--insecure` accepts that.
    Accepted,
    /// It is not, and has TLS.
    Encrypted,
    /// It is not, and has no TLS.
    Cleartext,
    /// The listener has TLS and the client did not use it. It is only told so.
    SkippedTls,
}

/// The other end of a connection.
#[derive(Clone)]
pub(crate) struct Peer {
    pub address: SocketAddr,
    pub exposure: Exposure,
    /// The chain whose key it holds, which nobody has judged yet, and its judge.
    pub certificate: Option<(Arc<[CertificateDer<'static>]>, ServerTls)>,
    pub place: Arc<Place>,
}

/// An open port.
pub struct Listener {
    pub(crate) socket: TcpListener,
    tls: Option<ServerTls>,
    exposure: Exposure,
}

impl Listener {
    /// Protects `socket` as `security` says.
    pub fn new(socket: TcpListener, security: &Security) -> Self {
        let is_local = socket.local_addr().is_ok_and(|it| it.ip().is_loopback());
        let exposure = match security {
            _ if is_local => Exposure::Local,
            Security { insecure: true, .. } => Exposure::Accepted,
            Security { tls: Some(_), .. } => Exposure::Encrypted,
            Security { tls: None, .. } => Exposure::Cleartext,
        };
        Self {
            socket,
            tls: security.tls.clone(),
            exposure,
        }
    }

    /// Connections that are ready for use. Each handshake is a task, so none holds up another.
    pub(crate) fn connections(&self, protocol: Protocol) -> impl Stream<Item = Connection> {
        stream::unfold(JoinSet::new(), move |mut handshakes| async move {
            loop {
                tokio::select! {
                    socket = Socket::accept(&self.socket) => {
                        let tls = self.tls.clone();
                        handshakes.spawn(Connection::open(socket, self.exposure, tls, protocol));
                    }
                    Some(Ok(ended)) = handshakes.join_next() => match ended {
                        Ok(connection) => return Some((connection, handshakes)),
                        Err(error) => tracing::debug!("a connection did not open: {error}"),
                    },
                }
            }
        })
    }
}

pub(crate) struct Connection {
    stream: Either<Socket, Box<TlsStream<Socket>>>,
    pub peer: Peer,
}

impl Connection {
    async fn open(
        mut socket: Socket,
        exposure: Exposure,
        tls: Option<ServerTls>,
        protocol: Protocol,
    ) -> io::Result<Self> {
        let mut peer = Peer {
            address: socket.address,
            exposure,
            certificate: None,
            place: socket.place.clone(),
        };
        let first = socket.peek().await?;
        let stream = match tls {
            Some(tls) if first == HANDSHAKE_RECORD => {
                let stream = tls.acceptor(protocol).accept(socket).await?;
                let chain = stream.get_ref().1.peer_certificates();
                peer.certificate = chain.map(|chain| (chain.into(), tls));
                Either::Right(Box::new(stream))
            }
            Some(_) => {
                peer.exposure = Exposure::SkippedTls;
                Either::Left(socket)
            }
            None => Either::Left(socket),
        };
        Ok(Self { stream, peer })
    }
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
