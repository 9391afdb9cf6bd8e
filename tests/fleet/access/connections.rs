//! Connections that say nothing, to a process that has few descriptors.

use std::{fs, net::SocketAddr};

use fleetward_sandbox::Port;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::support::{DEADLINE, Fleet, Member, command, run, until};

const DESCRIPTORS: u32 = 1024;
const CONNECTIONS: usize = 1100;
/// How each connection begins, in turn. None gets as far as a request.
const OPENINGS: [&[u8]; 3] = [b"", b"P", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"];

async fn open_silent(address: SocketAddr) -> Vec<TcpStream> {
    let limit = getrlimit(Resource::Nofile);
    let raised = Rlimit {
        current: limit.maximum,
        ..limit
    };
    setrlimit(Resource::Nofile, raised).unwrap();
    let mut open = Vec::new();
    for opening in OPENINGS.iter().cycle().take(CONNECTIONS) {
        let connecting = timeout(DEADLINE, TcpStream::connect(address));
        let mut socket = connecting.await.unwrap().unwrap();
        // It may have been closed already.
        let _ = socket.write_all(opening).await;
        open.push(socket);
    }
    open
}

#[tokio::test]
async fn silent_connections_are_bounded_and_closed_on_every_listener() {
    let member = Member::pooled("east").await;
    let namespace = member.namespace("hubs").await.namespace;
    let mut fleet = Fleet::over(Vec::new());
    let (kubeconfig, standby) = (fleet.path("election"), Port::reserve().unwrap());
    fs::write(&kubeconfig, member.admin_kubeconfig()).unwrap();
    fleet.env.extend([
        ("FLEETWARD_LEADER_ELECT_KUBECONFIG", kubeconfig),
        ("FLEETWARD_LEADER_ELECT_NAMESPACE", namespace),
    ]);
    fleet.descriptors = Some(DESCRIPTORS);
    fleet.launch(&["--leader-elect"], 1).await;
    fleet.start_hub_at("standby", standby.address(), &["--leader-elect"]);
    let log = async || fleet.process("standby").log();
    until("it stands by", log, |log| log.contains("stands by")).await;

    let mut silent = Vec::new();
    for process in ["hub", "standby", "w1"] {
        for listener in ["grpc", "http"] {
            let address = fleet.address_of(process, listener).await;
            let opened = open_silent(address).await;
            assert_eq!(fleet.probe(process, "/healthz").await, 200);
            for hub in [fleet.hub_address(), standby.address()] {
                let args = ["get", "workers", "-o", "json", "--hub", &hub.to_string()];
                let listed = run(command(&args)).await.json();
                assert_eq!(listed["workers"][0]["name"], "w1");
            }
            silent.extend(opened);
        }
    }
    for mut socket in silent {
        // Whether it ends with a reset or in order makes no difference.
        let ended = timeout(DEADLINE, socket.read_to_end(&mut Vec::new())).await;
        assert!(ended.is_ok(), "a silent connection stays open");
    }
    assert!(!fleet.logs().contains("Too many open files"));
}
