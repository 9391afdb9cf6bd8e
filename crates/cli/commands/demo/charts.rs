//! A Helm repository on loopback, with a good and a bad version of the example chart.

use std::io;

use axum::{Router, routing::get};
use fleetward_model::gzip;
use serde_json::json;
use tokio::net::TcpListener;

/// The chart's name, and its rollout's.
pub const CHART: &str = "board";
const GOOD_VERSION: &str = "1.0.0";
/// Its pods crash.
pub const BAD_VERSION: &str = "1.1.0";

macro_rules! files {
    ($($path:literal),*) => {
        [$(($path, include_str!(concat!("../../../../deploy/examples/charts/board/", $path)))),*]
    };
}

const FILES: [(&str, &str); 5] = files!(
    "Chart.yaml",
    "values.yaml",
    "templates/NOTES.txt",
    "templates/migration.yaml",
    "templates/server.yaml"
);

/// Serves until the future is dropped.
pub async fn serve(listener: TcpListener) -> io::Result<()> {
    let versions = [GOOD_VERSION, BAD_VERSION];
    let entries = versions.map(|it| json!({ "version": it, "urls": [format!("{it}.tgz")] }));
    let index = json!({ "apiVersion": "v1", "entries": { CHART: entries } }).to_string();
    let mut routes = Router::new().route("/index.yaml", get(index));
    for version in versions {
        routes = routes.route(&format!("/{version}.tgz"), get(package(version)?));
    }
    axum::serve(listener, routes).await
}

fn package(version: &str) -> io::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, text) in FILES {
        let mut text = text.replace(GOOD_VERSION, version);
        if version == BAD_VERSION {
            text = text.replace("args: []", "args: [--simulate-crash]");
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        tar.append_data(&mut header, format!("{CHART}/{path}"), text.as_bytes())?;
    }
    Ok(gzip::compress(&tar.into_inner()?))
}
