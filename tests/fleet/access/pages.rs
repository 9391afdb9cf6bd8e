//! A page that a program adds to a hub calls the fleet as its visitor.

use axum::{Router, routing::get};
use fleetward_api::{
    Listener, Security,
    tls::{KeyPairFiles, ServerFiles, ServerTls},
    v1,
    web::{self, Refusal, Visitor},
};
use fleetward_cluster::kubeconfig::Source;
use fleetward_driver::Drivers;
use fleetward_hub::{Config, Election, Hub, Tenants};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    callers,
    pki::{Authority, subject},
    wire,
};
use crate::support::{DEADLINE, Fleet, Member, until};

#[tokio::test]
async fn a_page_has_its_visitors_rights_on_a_standby_and_once_that_leads() {
    let member = Member::pooled("east").await;
    let space = member.namespace("election").await;
    let mut fleet = Fleet::over(Vec::new());
    let authority = Authority::new(&fleet, "authority");
    let server = authority.issue(&fleet, "server", &subject("server", "servers"));
    let tenants = fleet.write_tenants(&callers(&["viewer", "admin"]));
    let kubeconfig = fleet.path("election");
    std::fs::write(&kubeconfig, member.admin_kubeconfig()).unwrap();
    fleet.env.extend([
        ("FLEETWARD_TLS_CERT_FILE", server.clone()),
        ("FLEETWARD_TLS_KEY_FILE", server.clone()),
        ("FLEETWARD_LEADER_ELECT_KUBECONFIG", kubeconfig.clone()),
        ("FLEETWARD_LEADER_ELECT_NAMESPACE", space.namespace.clone()),
    ]);
    fleet.start_hub(&["--leader-elect", "--tenants", &tenants]);
    space
        .until("Lease", "fleetward-hub-default", |_| true)
        .await;

    let files = ServerFiles {
        identity: KeyPairFiles {
            certificate: server.clone().into(),
            key: server.into(),
        },
        client_authorities: None,
    };
    let security = Security {
        tls: Some(ServerTls::open(files).unwrap()),
        hub_tls: Some(authority.client(None)),
        ..Security::default()
    };
    let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (grpc, http) = (bind().await, bind().await);
    let pages = http.local_addr().unwrap();
    let standby = Hub::new(Config {
        fleet: "default".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        sources: Source::Directory(fleet.path("kubeconfigs").into()).into(),
        drivers: Drivers::default(),
        driver_settings: fleetward_driver::DriverSettings::default(),
        manage_existing: false,
        tenants: Tenants::open(tenants.into()).unwrap(),
        security: security.clone(),
        join_token: "token".into(),
        worker_timeout: DEADLINE,
        home: None,
        trusted_namespaces: Vec::new(),
        election: Some(Election {
            kubeconfig: Some(std::path::PathBuf::from(kubeconfig).into()),
            namespace: space.namespace.clone(),
            advertise: grpc.local_addr().unwrap().to_string().parse().unwrap(),
        }),
    })
    .unwrap();
    let gateway = standby.gateway();
    let drain = move |visitor: Visitor| async move {
        let mut client = gateway.fleet(&visitor)?;
        client.drain(v1::DrainRequest::default()).await?;
        Ok::<_, Refusal>(())
    };
    let (routes, stop) = (
        Router::new().route("/drain", get(drain)),
        CancellationToken::new(),
    );
    let listener = Listener::new(http, &security);
    tokio::spawn(web::serve(routes, listener, standby.guard(), stop.clone()));
    let running = tokio::spawn(standby.run(grpc, stop.clone()));

    let check = async || {
        // An admin gets as far as learning that there is no such worker.
        for (caller, expected) in [(Some("admin"), 404), (Some("viewer"), 403), (None, 401)] {
            let visit = async || wire::get(authority.connect(pages).await, "/drain", caller).await;
            until("the page answers", visit, |code| *code == expected).await;
        }
    };
    check().await;
    assert!(
        fleet
            .logs()
            .contains("allowed call=Fleet/Drain caller=admin")
    );
    fleet.stop("hub").await;
    check().await;
    stop.cancel();
    running.await.unwrap().unwrap();
}
