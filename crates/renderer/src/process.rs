//! Runs `helm` once, within its limits.

use std::{io, process::Stdio, time::Duration};

use fleetward_model::Reason;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    runtime::Handle,
    time::timeout,
};

use crate::sandbox::{self, Bounds, MAX_CPU_SECONDS, MAX_MEMORY_BYTES};

const DEADLINE: Duration = Duration::from_mins(1);
const MAX_OUTPUT_BYTES: u64 = 32 << 20;
const MAX_ERROR_CHARS: usize = 1500;

/// A short run ends before Go needs to collect anything. A long one stays well within its memory.
/// Templates run one after another, so further threads would only cost their start and their spinning.
const GO_RUNTIME: [(&str, &str); 3] = [
    ("GOGC", "800"),
    ("GOMEMLIMIT", "256MiB"),
    ("GOMAXPROCS", "1"),
];

pub type Failure = (Reason, String);

/// What `helm` prints for `args`, with `input` on stdin. With `must_be_confined`, it does not run where
/// the kernel cannot enforce `bounds`.
pub async fn run(
    bounds: &Bounds<'_>,
    must_be_confined: bool,
    args: &[&str],
    input: &str,
) -> Result<String, Failure> {
    let broken = |error: io::Error| {
        (
            Reason::HelmUnavailable,
            format!("cannot run {}: {error}", bounds.program.display()),
        )
    };
    let Some(mut child) = spawn(bounds, must_be_confined, args).map_err(broken)? else {
        let why = "a confined tenant's chart is rendered only under Landlock, which this worker lacks: it needs Linux 6.7 with Landlock enabled";
        return Err((Reason::HelmUnavailable, why.into()));
    };
    // It runs no template before it has read its values, so the limits are in time.
    child.id().map_or(Ok(()), sandbox::limit).map_err(broken)?;
    let (mut stdin, stdout, stderr) = (
        child.stdin.take().expect("it is piped"),
        child.stdout.take(),
        child.stderr.take(),
    );
    let feeding = async move {
        // It may end before it has read them, and says why.
        let _ = stdin.write_all(input.as_bytes()).await;
        Ok(())
    };
    let running = async { tokio::try_join!(feeding, read(stdout), read(stderr), child.wait()) };
    let failed = |why| (Reason::RenderFailed, why);
    let ended = timeout(DEADLINE, running)
        .await
        .map_err(|_| failed(format!("helm took more than {} s", DEADLINE.as_secs())))?;
    let ((), stdout, stderr, status) = ended.map_err(|error| failed(error.to_string()))?;
    match status.code() {
        Some(0) => Ok(stdout),
        Some(1) => Err(failed(last_error(&stderr))),
        // Go's runtime has given up, or the kernel has killed it. What it has printed is a stack trace.
        _ => Err(failed(format!(
            "helm ended with {status}: a chart may use {} MiB of memory and {MAX_CPU_SECONDS} s of processor time",
            MAX_MEMORY_BYTES >> 20
        ))),
    }
}

/// A child inherits the restrictions of the thread that starts it, and those cannot be lifted.
fn spawn(bounds: &Bounds<'_>, must_be_confined: bool, args: &[&str]) -> io::Result<Option<Child>> {
    let mut command = Command::new(bounds.program);
    command
        .args(args)
        .current_dir(bounds.folder)
        .env_clear()
        .envs(GO_RUNTIME)
        .kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let runtime = Handle::current();
    let start = move || {
        let (_runtime, is_confined) = (runtime.enter(), sandbox::restrict_thread(bounds)?);
        (is_confined || !must_be_confined)
            .then(|| command.spawn())
            .transpose()
    };
    std::thread::scope(|scope| {
        scope
            .spawn(start)
            .join()
            .expect("starting a process does not panic")
    })
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let (mut pipe, mut bytes) = (
        pipe.expect("it is piped").take(MAX_OUTPUT_BYTES),
        Vec::new(),
    );
    pipe.read_to_end(&mut bytes).await?;
    if pipe.limit() == 0 {
        return Err(io::Error::other(format!(
            "helm printed more than {} MiB",
            MAX_OUTPUT_BYTES >> 20
        )));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Helm's error on one line, without the warnings before it and the advice after it.
fn last_error(stderr: &str) -> String {
    let lines = stderr.lines().skip_while(|it| !it.starts_with("Error: "));
    let lines: Vec<_> = lines
        .map(str::trim)
        .filter(|it| !it.is_empty() && !it.starts_with("Use --debug"))
        .collect();
    let error = lines.join(" ");
    let prefixes = ["Error: ", "INSTALLATION FAILED: ", "UPGRADE FAILED: "];
    let error = prefixes
        .iter()
        .fold(&*error, |it, prefix| it.strip_prefix(prefix).unwrap_or(it));
    error.chars().take(MAX_ERROR_CHARS).collect()
}
