//! What the operating system holds `helm` to.

use std::{io, path::Path};

pub const MAX_MEMORY_BYTES: u64 = 512 << 20;
pub const MAX_CPU_SECONDS: u64 = 20;

/// All that a process may reach.
pub struct Bounds<'a> {
    pub program: &'a Path,
    /// It may read what is there, and write nothing.
    pub folder: &'a Path,
    /// The only TCP port that it may connect to.
    pub port: Option<u16>,
}

/// Holds this thread, and what it starts, to `bounds`. Returns whether the kernel enforces all of them.
#[cfg(target_os = "linux")]
pub fn restrict_thread(bounds: &Bounds<'_>) -> io::Result<bool> {
    use landlock::{
        ABI, Access, AccessFs, AccessNet, NetPort, Ruleset, RulesetAttr, RulesetCreatedAttr,
        RulesetError, RulesetStatus, path_beneath_rules,
    };

    /// The first with rules for TCP, from Linux 6.7.
    const VERSION: ABI = ABI::V4;
    /// For a build that is linked dynamically. Those that do not exist are skipped.
    const LIBRARIES: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
    let readable = LIBRARIES
        .map(Path::new)
        .into_iter()
        .chain([bounds.program, bounds.folder]);
    let port = bounds
        .port
        .map(|it| Ok::<_, RulesetError>(NetPort::new(it, AccessNet::ConnectTcp)));
    let restrict = || {
        let ruleset = Ruleset::default()
            .handle_access(AccessFs::from_all(VERSION))?
            .handle_access(AccessNet::from_all(VERSION))?;
        ruleset
            .create()?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(VERSION)))?
            .add_rules(port)?
            .restrict_self()
    };
    Ok(restrict().map_err(io::Error::other)?.ruleset == RulesetStatus::FullyEnforced)
}

/// Limits the memory and the processor time of `process`, and has it leave no core dump.
#[cfg(target_os = "linux")]
pub fn limit(process: u32) -> io::Result<()> {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let process = process
        .try_into()
        .ok()
        .and_then(Pid::from_raw)
        .ok_or(io::ErrorKind::InvalidInput)?;
    for (resource, limit) in [
        (Resource::Data, MAX_MEMORY_BYTES),
        (Resource::Cpu, MAX_CPU_SECONDS),
        (Resource::Core, 0),
    ] {
        prlimit(
            Some(process),
            resource,
            Rlimit {
                current: Some(limit),
                maximum: Some(limit),
            },
        )?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn restrict_thread(_: &Bounds<'_>) -> io::Result<bool> {
    Ok(false)
}

#[cfg(not(target_os = "linux"))]
pub fn limit(_: u32) -> io::Result<()> {
    Ok(())
}
