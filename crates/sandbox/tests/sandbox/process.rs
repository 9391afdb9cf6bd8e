//! Guarded processes, and the promise that nothing outlives its parent.

use std::{
    collections::BTreeSet,
    env, fs, future,
    os::unix::{fs::symlink, process::ExitStatusExt},
    path::Path,
    process::Command,
    time::Duration,
};

use fleetward_sandbox::{
    Options, Port, Sandbox,
    process::{Guarded, GuardedDir, Signal},
};
use rustix::process::{Pid, getpgid, getpgrp};

use crate::support::eventually;

fn shell(script: &str, dir: &Path) -> Guarded {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    Guarded::spawn(command, dir.join("sh.log")).unwrap()
}

/// The command lines of the live processes that mention `dir`.
fn processes_using(dir: &Path) -> Vec<String> {
    let listing = Command::new("ps")
        .args(["-Aww", "-o", "args="])
        .output()
        .unwrap();
    String::from_utf8_lossy(&listing.stdout)
        .lines()
        .filter(|line| line.contains(dir.to_str().unwrap()))
        .map(String::from)
        .collect()
}

#[tokio::test]
async fn a_process_reports_its_own_id_output_and_status() {
    let dir = GuardedDir::new().unwrap();
    let process = shell("echo $$; echo oops >&2; exit 3", dir.path());
    assert_eq!(process.wait().await.code(), Some(3));
    assert_eq!(process.log(), format!("{}\noops\n", process.pid()));
    process.signal(Signal::KILL).unwrap();
}

#[tokio::test]
async fn a_process_is_out_of_reach_of_the_terminal_but_not_of_signals() {
    let dir = GuardedDir::new().unwrap();
    let process = shell("exec sleep 600", dir.path());
    let pid = Pid::from_raw(process.pid().try_into().unwrap());
    assert_ne!(getpgid(pid).unwrap(), getpgrp());

    process.signal(Signal::STOP).unwrap();
    process.signal(Signal::CONT).unwrap();
    let status = process.terminate(Duration::from_mins(1)).await.unwrap();
    assert_eq!(status.signal(), Some(15));
}

#[tokio::test]
async fn dropping_a_process_ends_its_descendants() {
    let dir = GuardedDir::new().unwrap();
    let path = dir.path().display();
    let process = shell(
        &format!("tail -f '{path}/sh.log' >/dev/null & wait"),
        dir.path(),
    );
    let descendant_runs = || {
        processes_using(dir.path())
            .iter()
            .any(|it| it.starts_with("tail"))
    };
    eventually("the descendant runs", async || descendant_runs()).await;

    drop(process);
    eventually("the descendant is gone", async || !descendant_runs()).await;
}

#[tokio::test]
async fn nothing_outlives_a_killed_parent() {
    const PARENT_DIR: &str = "SANDBOX_TEST_PARENT_DIR";
    // The parent to be killed is this same test, run again.
    if let Some(dir) = env::var_os(PARENT_DIR) {
        let sandbox = Sandbox::start(Options::new(["orphan"])).await.unwrap();
        let script = format!("sleep 600; : '{}'", sandbox.dir().display());
        let frozen = shell(&script, sandbox.dir());
        frozen.signal(Signal::STOP).unwrap();
        symlink(sandbox.dir(), Path::new(&dir).join("sandbox")).unwrap();
        future::pending::<()>().await;
    }

    let dir = GuardedDir::new().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--exact", "process::nothing_outlives_a_killed_parent"])
        .env(PARENT_DIR, dir.path());
    let parent = Guarded::spawn(command, dir.path().join("parent.log")).unwrap();
    let link = dir.path().join("sandbox");
    eventually("the parent's sandbox runs", async || {
        assert_eq!(parent.try_wait(), None, "{}", parent.log());
        link.exists()
    })
    .await;
    let sandbox_dir = fs::read_link(link).unwrap();
    let running = processes_using(&sandbox_dir).join("\n");
    for program in ["etcd --data-dir", "kube-apiserver --", "sleep 600"] {
        assert!(running.contains(program), "{running}");
    }

    parent.signal(Signal::KILL).unwrap();
    eventually("its processes and files are gone", async || {
        processes_using(&sandbox_dir).is_empty() && !sandbox_dir.exists()
    })
    .await;
}

#[test]
fn reserved_ports_are_distinct() {
    // Enough that ports picked at random would usually collide.
    let ports: Vec<_> = (0..200).map(|_| Port::reserve().unwrap()).collect();
    let addresses: BTreeSet<_> = ports.iter().map(Port::address).collect();
    assert_eq!(addresses.len(), ports.len());
}
