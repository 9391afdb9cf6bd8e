//! The etcd that all of a sandbox's API servers store their objects in.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::Mutex,
};

use crate::{Port, Result, files, process::Guarded, startup};

const DATA: &str = "etcd";
const BACKUP: &str = "etcd-backup";

pub(crate) struct Etcd {
    process: Mutex<Option<Guarded>>,
    client_port: Port,
    peer_port: Port,
    program: PathBuf,
    dir: PathBuf,
}

impl Etcd {
    pub(crate) async fn start(program: &Path, dir: &Path) -> Result<Self> {
        startup::retrying_taken_ports(|| async {
            let etcd = Self {
                process: Mutex::default(),
                client_port: Port::reserve()?,
                peer_port: Port::reserve()?,
                program: program.to_owned(),
                dir: dir.to_owned(),
            };
            *etcd.process.lock().await = Some(etcd.spawn().await?);
            Ok(etcd)
        })
        .await
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.client_port.address()
    }

    pub(crate) async fn back_up(&self) -> Result<()> {
        self.restart_after_copying(DATA, BACKUP).await
    }

    pub(crate) async fn restore(&self) -> Result<()> {
        self.restart_after_copying(BACKUP, DATA).await
    }

    async fn restart_after_copying(&self, from: &str, to: &str) -> Result<()> {
        let mut process = self.process.lock().await;
        *process = None;
        files::mirror(&self.dir.join(from), &self.dir.join(to))?;
        *process = Some(self.spawn().await?);
        Ok(())
    }

    async fn spawn(&self) -> Result<Guarded> {
        let (client, peer) = (self.address(), self.peer_port.address());

        let mut command = Command::new(&self.program);
        command.arg("--data-dir").arg(self.dir.join(DATA)).args([
            "--name=sandbox",
            "--unsafe-no-fsync",
            &format!("--listen-client-urls=http://{client}"),
            &format!("--advertise-client-urls=http://{client}"),
            &format!("--listen-peer-urls=http://{peer}"),
            &format!("--initial-advertise-peer-urls=http://{peer}"),
            &format!("--initial-cluster=sandbox=http://{peer}"),
        ]);
        if cfg!(target_arch = "aarch64") {
            // etcd 3.4 runs on Arm only when told to.
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }

        let process = Guarded::spawn(command, self.dir.join("etcd.log"))?;
        let probe = || async { is_healthy(client).await.unwrap_or(false) };
        startup::until_ready("etcd", &process, probe).await?;
        Ok(process)
    }
}

async fn is_healthy(address: SocketAddr) -> io::Result<bool> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(b"GET /health HTTP/1.0\r\n\r\n").await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    Ok(response.contains(r#""health":"true""#))
}
