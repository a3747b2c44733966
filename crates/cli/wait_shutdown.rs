//! `/wait-shutdown`, which ingress-nginx's chart runs before a pod is stopped.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Pid, Signal, getpid, kill_process, set_dumpable_behavior};

use crate::health_probe;

pub(crate) const NAME: &str = "wait-shutdown";
/// What a server calls itself between its drain and its exit.
const DRAINED: &str = "hawsepipe-done";
const PAUSE: Duration = Duration::from_millis(100);

/// Tells the servers that run this executable to drain, and waits until they have.
pub(crate) fn run() -> io::Result<()> {
    let own = executable(getpid()).ok_or(io::ErrorKind::NotFound)?;
    let listed = fs::read_dir("/proc")?
        .filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?));
    let servers: Vec<_> = listed
        .filter(|&pid| pid != getpid() && executable(pid) == Some(own) && !is_helper(pid))
        .collect();
    for &server in &servers {
        match kill_process(server, Signal::TERM) {
            Ok(()) | Err(Errno::SRCH) => {}
            Err(error) => return Err(error.into()),
        }
    }
    while servers.iter().any(|&server| executable(server) == Some(own) && !has_drained(server)) {
        thread::sleep(PAUSE);
    }
    Ok(())
}

/// Lets the hook find this process. One that gained its file capability as it started is closed
/// even to its own user, which hides `/proc/PID/exe`. Once it is opened again, the kernel still
/// admits only those that have the same capability.
pub(crate) fn be_visible() {
    if let Err(error) = set_dumpable_behavior(DumpableBehavior::Dumpable) {
        tracing::warn!("{NAME} may not find this process: {error}");
    }
}

/// Lets the hook return. If it waited for the exit of a container's first process it would be
/// killed with it, and the kubelet would report a failed hook.
pub(crate) fn report_drained() {
    _ = fs::write("/proc/self/comm", DRAINED);
}

fn has_drained(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name.trim_end() == DRAINED)
}

fn is_helper(pid: Pid) -> bool {
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let name = line.split('\0').next().map(Path::new).and_then(Path::file_name);
    matches!(name.and_then(OsStr::to_str), Some(NAME | health_probe::NAME))
}

/// The file that a process runs, which one that has ended no longer has.
fn executable(pid: Pid) -> Option<(u64, u64)> {
    fs::metadata(format!("/proc/{pid}/exe")).ok().map(|file| (file.dev(), file.ino()))
}
