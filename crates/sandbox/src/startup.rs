//! Waits for a server to come up, and explains why it did not.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::{Error, Result, process::Guarded};

/// Generous, because a machine running many tests starts many API servers at once.
const DEADLINE: Duration = Duration::from_mins(3);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_millis(100);
const PORT_ATTEMPTS: usize = 5;

/// Probes until `server` is ready, has ended, or is out of time.
pub(crate) async fn until_ready<Probe: Future<Output = bool>>(
    server: &str,
    process: &Guarded,
    probe: impl Fn() -> Probe,
) -> Result<()> {
    let deadline = Instant::now() + DEADLINE;
    loop {
        let ready = timeout(PROBE_TIMEOUT, probe()).await.unwrap_or(false);
        if let Some(status) = process.try_wait() {
            return Err(Error::Exited {
                server: server.to_owned(),
                status,
                log_tail: process.log_tail(),
            });
        }
        if ready {
            return Ok(());
        }
        if Instant::now() >= deadline {
            let tail = process.log_tail();
            let problem =
                format!("{server} is not ready after {DEADLINE:?}; its log ends:\n{tail}");
            return Err(Error::new(problem));
        }
        sleep(PROBE_INTERVAL).await;
    }
}

/// Calls `start` again if it lost a port: a reservation binds other sandboxes, not other programs.
pub(crate) async fn retrying_taken_ports<T, Start: Future<Output = Result<T>>>(
    start: impl Fn() -> Start,
) -> Result<T> {
    for _ in 1..PORT_ATTEMPTS {
        match start().await {
            Err(Error::Exited { log_tail, .. }) if log_tail.contains("address already in use") => {}
            outcome => return outcome,
        }
    }
    start().await
}
