//! The least HTTP client that reads a listener's pages.

use std::{io, net::SocketAddr};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// The status code and body of a `GET`.
pub async fn get(
    address: SocketAddr,
    path: &str,
    token: Option<&str>,
) -> io::Result<(u16, String)> {
    let credentials =
        token.map_or_else(String::new, |it| format!("Authorization: Bearer {it}\r\n"));
    let request = format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n{credentials}\r\n");
    exchange(address, &request).await
}

/// The status code and body of a `POST`.
pub async fn post(address: SocketAddr, path: &str, body: &str) -> io::Result<(u16, String)> {
    let length = body.len();
    let request = format!("POST {path} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{body}");
    exchange(address, &request).await
}

async fn exchange(address: SocketAddr, request: &str) -> io::Result<(u16, String)> {
    let (mut socket, mut reply) = (TcpStream::connect(address).await?, String::new());
    socket.write_all(request.as_bytes()).await?;
    socket.read_to_string(&mut reply).await?;
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    let code = head.split(' ').nth(1).unwrap().parse().unwrap();
    Ok((code, body.into()))
}
