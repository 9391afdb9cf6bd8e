//! Finds the program, and takes one render through its steps.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use fleetward_model::{
    ApiError, Reason,
    chart::{Render, Rendered, Rendering},
};
use serde_json::json;
use tempfile::TempDir;
use tokio::{net::TcpListener, sync::OnceCell, task::spawn_blocking};

use crate::{
    chart::{self, Packed},
    discovery,
    process::{self, Failure},
    sandbox::Bounds,
    stand_in::{Cluster, StandIn},
};

const OLDEST_MAJOR: u32 = 4;
const CHART: &str = "chart.tgz";
const DEFINITIONS: &str = "definitions.tgz";
const KUBECONFIG: &str = "kubeconfig";

/// The `helm` program.
#[derive(Default)]
pub struct Helm {
    given: Option<PathBuf>,
    /// Only success is remembered, so it can be installed while a worker runs.
    checked: OnceCell<PathBuf>,
}

/// Where a chart is rendered for.
pub enum Place {
    /// No cluster: `lookup` finds nothing, and Capabilities are Helm's own.
    Nowhere,
    /// A cluster, for a tenant that may do anything there.
    Trusting(Arc<dyn Cluster>),
    /// A cluster, for a confined tenant, whose chart is not rendered without the sandbox.
    Confining(Arc<dyn Cluster>),
}

impl Helm {
    /// The one at `program`, or else the one on `PATH`.
    pub fn new(program: Option<PathBuf>) -> Self {
        Self {
            given: program,
            checked: OnceCell::new(),
        }
    }

    /// Its path, or why it cannot be used.
    pub async fn check(&self) -> Result<&Path, String> {
        let checking = async {
            let advice =
                format!("ChartReleases need Helm {OLDEST_MAJOR} or later on each worker's PATH");
            let found = self.given.clone().or_else(|| which::which("helm").ok());
            let program = found
                .and_then(|it| fs::canonicalize(it).ok())
                .ok_or_else(|| format!("helm is not installed: {advice}"))?;
            let bounds = Bounds {
                program: &program,
                folder: program.parent().unwrap_or(&program),
                port: None,
            };
            let version =
                process::run(&bounds, false, &["version", "--template={{.Version}}"], "").await;
            let version =
                version.map_err(|(_, why)| format!("helm does not work ({why}): {advice}"))?;
            match version
                .trim_start_matches('v')
                .split('.')
                .next()
                .and_then(|it| it.parse().ok())
            {
                Some(OLDEST_MAJOR..) => Ok(program),
                _ => Err(format!(
                    "helm {} is too old: {advice}",
                    version.trim().escape_debug()
                )),
            }
        };
        self.checked
            .get_or_try_init(|| checking)
            .await
            .map(PathBuf::as_path)
    }

    /// Renders. Dropping the future kills the program.
    pub async fn render(&self, render: &Render, place: &Place) -> Rendered {
        let mut secrets = Vec::new();
        let outcome = self.try_rendering(render, place, &mut secrets).await;
        Rendered {
            outcome: outcome.map(Arc::new),
            secrets: secrets.into(),
        }
    }

    async fn try_rendering(
        &self,
        render: &Render,
        place: &Place,
        secrets: &mut Vec<String>,
    ) -> Result<Rendering, Failure> {
        let program = self
            .check()
            .await
            .map_err(|why| (Reason::HelmUnavailable, why))?;
        let files = render.chart.clone();
        let packed = spawn_blocking(move || chart::pack(&files.files))
            .await
            .expect("packing does not panic");
        let packed = packed.map_err(|why| (Reason::RenderFailed, why))?;
        let folder = write(&packed).map_err(no_room)?;
        let helm = async |port, verb: &str, chart: &str, flags: &[&str]| {
            let namespace = format!("--namespace={}", render.namespace);
            let args = [
                &[verb, &namespace, "--values=-"],
                flags,
                &["--", &render.name, chart],
            ]
            .concat();
            let bounds = Bounds {
                program,
                folder: folder.path(),
                port,
            };
            process::run(
                &bounds,
                matches!(place, Place::Confining(_)),
                &args,
                &render.values,
            )
            .await
        };
        let (Place::Trusting(cluster) | Place::Confining(cluster)) = place else {
            let crds = match packed.definitions {
                Some(_) => helm(None, "template", DEFINITIONS, &["--include-crds"]).await?,
                None => String::new(),
            };
            return Ok(Rendering {
                release: helm(
                    None,
                    "install",
                    CHART,
                    &["--dry-run=client", "--output=json"],
                )
                .await?,
                crds,
            });
        };
        let crds = match packed.definitions {
            Some(_) => {
                // The chart may ask for certain versions of Kubernetes.
                let version = cluster
                    .facts()
                    .version()
                    .await
                    .map_err(|it| (Reason::Retrying, it.to_string()))?;
                helm(
                    None,
                    "template",
                    DEFINITIONS,
                    &["--include-crds", &format!("--kube-version={version}")],
                )
                .await?
            }
            None => String::new(),
        };
        let (crds, defined) = spawn_blocking(|| discovery::defined_in(&crds).map(|it| (crds, it)))
            .await
            .expect("parsing does not panic")
            .map_err(|why| (Reason::RenderFailed, why))?;

        let stand_in = StandIn::new(cluster.clone(), render, &defined).await;
        let stand_in = Arc::new(stand_in.map_err(|it| unanswered(&it))?);
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(no_room)?;
        let port = listener.local_addr().map_err(no_room)?.port();
        let url = stand_in.url(port);
        fs::write(folder.path().join(KUBECONFIG), kubeconfig(&url)).map_err(no_room)?;
        let (kubeconfig, verb) = (
            format!("--kubeconfig={KUBECONFIG}"),
            render.upgrade_to.map_or("install", |_| "upgrade"),
        );
        let flags = [
            &kubeconfig,
            "--dry-run=server",
            "--disable-openapi-validation",
            "--take-ownership",
            "--qps=1000",
            "--output=json",
        ];
        let outcome = tokio::select! {
            outcome = helm(Some(port), verb, CHART, &flags) => outcome,
            error = stand_in.clone().serve(listener) => Err(no_room(error)),
        };
        let log = std::mem::take(&mut *stand_in.log.lock());
        *secrets = log.secrets;
        match (outcome, log.refusal, log.failure) {
            (Err(_), Some(refusal), _) => Err((Reason::Confined, refusal)),
            (_, _, Some(error)) => Err(unanswered(&error)),
            (Err((reason, why)), ..) => Err((reason, why.replace(&url, ""))),
            (Ok(release), ..) => Ok(Rendering { release, crds }),
        }
    }
}

fn unanswered(error: &ApiError) -> Failure {
    let reason = if error.is_outage() {
        Reason::Retrying
    } else {
        Reason::RenderFailed
    };
    (reason, error.to_string())
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to map_err")]
fn no_room(error: io::Error) -> Failure {
    (
        Reason::HelmUnavailable,
        format!("helm needs a temporary folder and a port on loopback: {error}"),
    )
}

/// A folder that only this user can read.
fn write(Packed { whole, definitions }: &Packed) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.prefix("fleetward-helm-").tempdir()?;
    fs::write(folder.path().join(CHART), whole)?;
    definitions
        .iter()
        .try_for_each(|it| fs::write(folder.path().join(DEFINITIONS), it))?;
    Ok(folder)
}

fn kubeconfig(server: &str) -> String {
    let name = "stand-in";
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": name, "cluster": { "server": server } }],
        "contexts": [{ "name": name, "context": { "cluster": name } }],
        "current-context": name,
    });
    config.to_string()
}
