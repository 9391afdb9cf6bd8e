//! Opens the stream to a server: directly, or through an HTTP, HTTPS or SOCKS5 proxy.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

use crate::error::describe;

pub(super) const PING_INTERVAL: Duration = Duration::from_secs(15);

pub(super) type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

#[derive(Clone)]
pub(super) enum Route {
    Direct(HttpConnector),
    Tunnel(Tunnel<HttpsConnector<HttpConnector>>),
    Socks(SocksV5<HttpConnector>),
}

impl Route {
    /// `secure` adds TLS, for a proxy that speaks it. No error quotes `proxy`, which may hold a
    /// password.
    pub fn new(
        proxy: Option<&Uri>,
        secure: impl FnOnce(HttpConnector) -> HttpsConnector<HttpConnector>,
    ) -> Result<Self, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // HTTP/1.1 has no pings.
        tcp.set_keepalive(Some(PING_INTERVAL));
        tcp.set_keepalive_interval(Some(PING_INTERVAL / 3));
        tcp.set_keepalive_retries(Some(2));
        let Some(proxy) = proxy else {
            return Ok(Self::Direct(tcp));
        };
        let login = login_of(proxy);
        match proxy.scheme_str() {
            Some("http" | "https") => {
                let mut tunnel = Tunnel::new(proxy.clone(), secure(tcp));
                if let Some((user, password)) = login {
                    let basic = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
                    tunnel = tunnel.with_auth(HeaderValue::try_from(basic).expect("it is ASCII"));
                }
                Ok(Self::Tunnel(tunnel))
            }
            Some("socks5" | "socks5h") => {
                let mut socks = SocksV5::new(with_port(proxy, 1080), tcp);
                if let Some((user, password)) = login {
                    socks = socks.with_auth(user, password);
                }
                Ok(Self::Socks(socks))
            }
            _ => Err("the proxy's URL must start with http://, https:// or socks5://".into()),
        }
    }

    pub async fn open(self, server: Uri) -> Result<Stream, BoxError> {
        let at_proxy = |cause: String| BoxError::from(format!("at the proxy: {cause}"));
        let is_plain = server.scheme_str() == Some("http");
        let target = with_port(&server, if is_plain { 80 } else { 443 });
        match self {
            Self::Direct(tcp) => Ok(MaybeHttpsStream::Http(tcp.oneshot(server).await?)),
            Self::Tunnel(tunnel) => {
                let opened = tunnel.oneshot(target).await;
                opened.map_err(|error| at_proxy(describe(&error)))
            }
            Self::Socks(socks) => match socks.oneshot(target).await {
                Ok(stream) => Ok(MaybeHttpsStream::Http(stream)),
                Err(error) => Err(at_proxy(error.to_string())),
            },
        }
    }
}

/// The user and password in a URL.
fn login_of(url: &Uri) -> Option<(String, String)> {
    let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(password)))
}

/// The host of `url`, with its port or else `default`.
fn with_port(url: &Uri, default: u16) -> Uri {
    let (host, port) = (url.host().unwrap_or_default(), url.port_u16());
    let explicit = format!("tcp://{host}:{}", port.unwrap_or(default));
    explicit.parse().unwrap_or_else(|_| url.clone())
}
