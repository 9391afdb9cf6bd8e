//! A real Prometheus that scrapes a fleet.

use std::{fmt::Write, fs, process::Command};

use fleetward_sandbox::{Port, process::Guarded, tools};
use serde_json::{Value, json};

use crate::support::{Fleet, eventually, http::get, until};

pub struct Prometheus {
    _process: Guarded,
    port: Port,
}

impl Prometheus {
    /// Returns once it has scraped each of `processes`.
    pub async fn scraping(fleet: &Fleet, processes: &[&str]) -> Self {
        let mut targets = Vec::new();
        for process in processes {
            targets.push(fleet.address_of(process, "http").await);
        }
        let job = json!({ "job_name": "fleetward", "scrape_interval": "1s", "static_configs": [{ "targets": targets }] });
        let (config, port) = (fleet.path("prometheus.yaml"), Port::reserve().unwrap());
        fs::write(&config, json!({ "scrape_configs": [job] }).to_string()).unwrap();
        let mut command = Command::new(tools::prometheus().unwrap());
        command.args([
            format!("--config.file={config}"),
            format!("--storage.tsdb.path={}", fleet.path("prometheus")),
            format!("--web.listen-address={}", port.address()),
        ]);
        let prometheus = Self {
            _process: Guarded::spawn(command, fleet.path("prometheus.log")).unwrap(),
            port,
        };
        let up = async || prometheus.query("up == 1").await.len();
        until("every target is scraped", up, |up| *up == processes.len()).await;
        prometheus
    }

    /// The series that `expression` gives now, each with its labels in `metric`.
    pub async fn series(&self, expression: &str) -> Vec<Value> {
        let mut path = String::from("/api/v1/query?query=");
        for byte in expression.bytes() {
            write!(path, "%{byte:02X}").unwrap();
        }
        serde_json::from_value(self.ask(&path).await["result"].take()).unwrap()
    }

    /// Their numbers. A NaN is no data, and is left out.
    pub async fn query(&self, expression: &str) -> Vec<f64> {
        let number = |sample: Value| sample["value"][1].as_str().unwrap().parse().unwrap();
        let numbers = self.series(expression).await.into_iter().map(number);
        numbers.filter(|it: &f64| !it.is_nan()).collect()
    }

    /// The `data` of a call to its API.
    pub async fn ask(&self, path: &str) -> Value {
        let (code, body) = eventually("Prometheus answers", async || {
            match get(self.port.address(), path, None).await {
                Ok(reply) if reply.0 != 503 => Ok(reply),
                starting => Err(starting),
            }
        })
        .await;
        assert_eq!(code, 200, "{body}");
        body.parse::<Value>().unwrap()["data"].take()
    }
}
