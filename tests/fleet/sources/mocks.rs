//! A proxy on loopback. It serves until the test's runtime ends.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

/// An HTTP and SOCKS5 proxy. It leads to one server, whichever a client asks for.
pub struct Tunnels {
    pub address: SocketAddr,
    /// What each client sent to open its tunnel.
    pub openings: Arc<Mutex<Vec<String>>>,
}

impl Tunnels {
    pub async fn start(upstream: SocketAddr) -> Self {
        let openings = Arc::new(Mutex::new(Vec::new()));
        let seen = openings.clone();
        let address = listen(move |mut client| {
            let seen = seen.clone();
            async move {
                let opening = match client.read_u8().await? {
                    5 => socks(&mut client).await?,
                    first => connect(first, &mut client).await?,
                };
                seen.lock().unwrap().push(opening);
                let mut server = TcpStream::connect(upstream).await?;
                copy_bidirectional(&mut client, &mut server).await.map(drop)
            }
        });
        Self {
            address: address.await,
            openings,
        }
    }
}

async fn connect(first: u8, client: &mut TcpStream) -> io::Result<String> {
    let mut head = String::from(char::from(first));
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok(head)
}

/// Speaks the part of SOCKS5 that has no password, and an IPv4 address.
async fn socks(client: &mut TcpStream) -> io::Result<String> {
    let mut methods = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut methods).await?;
    client.write_all(&[5, 0]).await?;
    assert_eq!(client.read_u32().await?.to_be_bytes(), [5, 1, 0, 1]);
    let host = client.read_u32().await?.to_be_bytes();
    let target = SocketAddr::from((host, client.read_u16().await?));
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(format!("SOCKS {target}"))
}

async fn listen<F: Future<Output = io::Result<()>> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket));
        }
    });
    address
}
