//! Child processes and directories that never outlive this process.

mod guardian;

use std::{
    env,
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    time::Duration,
};

pub(crate) use guardian::Guardian;
use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use crate::{Error, Result, error::cannot};

const EXIT_POLL: Duration = Duration::from_millis(5);
const TAIL_LINES: usize = 20;

/// A private temporary directory, removed on drop or, failing that, just after this process ends.
#[derive(Debug)]
pub struct GuardedDir {
    dir: TempDir,
    _guardian: Guardian,
}

impl GuardedDir {
    /// Creates an empty directory.
    pub fn new() -> Result<Self> {
        let parent = env::temp_dir();
        let failed = cannot("create a temporary directory in", &parent);
        let dir = tempfile::Builder::new()
            .prefix("fleetward-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(failed)?;
        Ok(Self {
            _guardian: Guardian::removing(dir.path()).map_err(failed)?,
            dir,
        })
    }

    /// Where the directory is.
    pub fn path(&self) -> &Path {
        self.dir.path()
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
    pub fn spawn(mut command: Command, log: impl Into<PathBuf>) -> Result<Self> {
        let log = log.into();
        let (stdout, stderr) = File::create(&log)
            .and_then(|file| Ok((file.try_clone()?, file)))
            .map_err(cannot("create the log file", &log))?;
        command.stdout(stdout).stderr(stderr);

        let program = PathBuf::from(command.get_program());
        let (guardian, child) = Guardian::spawn(command).map_err(cannot("run", &program))?;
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
    pub fn signal(&self, signal: Signal) -> Result<()> {
        // While the lock is held nobody reaps the child, so its id cannot be reused.
        let mut child = self.child.lock();
        if exit_status(&mut child).is_some() {
            return Ok(());
        }
        let problem = format!("cannot send {signal:?} to process {}", child.id());
        kill_process(Pid::from_child(&child), signal).map_err(|errno| Error::caused(problem, errno))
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
    pub async fn terminate(&self, grace: Duration) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        if tokio::time::timeout(grace, self.wait()).await.is_err() {
            self.signal(Signal::KILL)?;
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
