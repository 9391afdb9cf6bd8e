//! Child processes and directories that never outlive this process.

mod dir;
mod guardian;

use std::{
    env,
    fs::{
        File, {self},
    },
    io,
    path::PathBuf,
    process::{Child, Command, ExitStatus},
    time::Duration,
};

pub use dir::GuardedDir;
pub(crate) use guardian::Guardian;
use parking_lot::Mutex;
use rustix::process::{Pid, kill_process};

const EXIT_POLL: Duration = Duration::from_millis(5);
const TAIL_LINES: usize = 20;

/// Why a process could not be started or controlled.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("cannot create the log file {}", path.display())]
    Log { path: PathBuf, source: io::Error },

    #[error("cannot run {}", program.display())]
    Spawn { program: PathBuf, source: io::Error },

    #[error("cannot send {signal:?} to process {pid}")]
    Signal {
        signal: Signal,
        pid: u32,
        source: io::Error,
    },

    #[error("cannot create a temporary directory in {}", env::temp_dir().display())]
    TempDir(#[source] io::Error),
}

/// A signal for [`Guarded::signal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// SIGINT, as Ctrl-C sends.
    Int,
    /// SIGTERM: asks the process to shut down.
    Term,
    /// SIGKILL: ends it at once.
    Kill,
    /// SIGSTOP: freezes it.
    Stop,
    /// SIGCONT: thaws it.
    Cont,
}

impl Signal {
    fn number(self) -> rustix::process::Signal {
        use rustix::process::Signal as Number;
        match self {
            Self::Int => Number::INT,
            Self::Term => Number::TERM,
            Self::Kill => Number::KILL,
            Self::Stop => Number::STOP,
            Self::Cont => Number::CONT,
        }
    }
}

/// A child process that is killed, with its descendants, on drop or when this process ends.
///
/// It has its own process group, so Ctrl-C reaches only the parent, which can then stop its
/// children in order. It is tied to no async runtime.
#[derive(Debug)]
pub struct Guarded {
    child: Mutex<Child>,
    log: PathBuf,
    _guardian: Guardian,
}

impl Guarded {
    /// Spawns `command` with no input, and with both its outputs in a new file at `log`.
    pub fn spawn(mut command: Command, log: impl Into<PathBuf>) -> Result<Self, Error> {
        let log = log.into();
        let (stdout, stderr) = File::create(&log)
            .and_then(|file| Ok((file.try_clone()?, file)))
            .map_err(|source| Error::Log {
                path: log.clone(),
                source,
            })?;
        command.stdout(stdout).stderr(stderr);

        let program = command.get_program().into();
        let (guardian, child) =
            Guardian::spawn(command).map_err(|source| Error::Spawn { program, source })?;
        Ok(Self {
            child: Mutex::new(child),
            log,
            _guardian: guardian,
        })
    }

    /// The id of the program itself.
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Sends `signal` to the program, unless it has ended.
    pub fn signal(&self, signal: Signal) -> Result<(), Error> {
        // While the lock is held nobody reaps the child, so its id cannot be reused.
        let mut child = self.child.lock();
        if exit_status(&mut child).is_some() {
            return Ok(());
        }
        kill_process(Pid::from_child(&child), signal.number()).map_err(|errno| Error::Signal {
            signal,
            pid: child.id(),
            source: errno.into(),
        })
    }

    /// How the program ended, if it has.
    pub fn try_wait(&self) -> Option<ExitStatus> {
        exit_status(&mut self.child.lock())
    }

    /// Waits for the program to end.
    pub async fn wait(&self) -> ExitStatus {
        loop {
            if let Some(status) = self.try_wait() {
                return status;
            }
            tokio::time::sleep(EXIT_POLL).await;
        }
    }

    /// Asks the program to shut down, and kills it if it has not done so within `grace`.
    pub async fn terminate(&self, grace: Duration) -> Result<ExitStatus, Error> {
        self.signal(Signal::Term)?;
        if tokio::time::timeout(grace, self.wait()).await.is_err() {
            self.signal(Signal::Kill)?;
        }
        Ok(self.wait().await)
    }

    /// Everything that the program has written so far.
    pub fn log(&self) -> String {
        match fs::read(&self.log) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => format!("(cannot read {}: {error})", self.log.display()),
        }
    }

    /// The last lines of the log, for an error message.
    pub fn log_tail(&self) -> String {
        tail(&self.log())
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // Waiting means that the program's ports and files are free once the drop returns.
        let child = self.child.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}

fn exit_status(child: &mut Child) -> Option<ExitStatus> {
    child.try_wait().expect("nothing else reaps this child")
}

pub(crate) fn tail(output: &str) -> String {
    let lines: Vec<_> = output.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}
