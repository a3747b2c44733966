//! `/wait-shutdown`, which ingress-nginx's chart runs before a pod is stopped.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

use rustix::process::{Pid, Signal, getpid, kill_process};

pub(crate) const NAME: &str = "wait-shutdown";
const PAUSE: Duration = Duration::from_millis(100);

/// Tells the other processes that run this executable to drain, and waits for their end.
pub(crate) fn run() -> io::Result<()> {
    let own = executable(getpid()).ok_or(io::ErrorKind::NotFound)?;
    let listed = fs::read_dir("/proc")?
        .filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?));
    let servers: Vec<_> = listed
        .filter(|&pid| pid != getpid() && executable(pid) == Some(own) && !is_waiter(pid))
        .collect();
    for &server in &servers {
        kill_process(server, Signal::TERM)?;
    }
    while servers.iter().any(|&server| executable(server) == Some(own)) {
        thread::sleep(PAUSE);
    }
    Ok(())
}

/// Whether a program was called by this name.
pub(crate) fn is_named(program: impl AsRef<Path>) -> bool {
    program.as_ref().file_name().is_some_and(|name| name == NAME)
}

fn is_waiter(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/cmdline"))
        .is_ok_and(|line| line.split('\0').next().is_some_and(is_named))
}

/// The file that a process runs, which one that has ended no longer has.
fn executable(pid: Pid) -> Option<(u64, u64)> {
    fs::metadata(format!("/proc/{pid}/exe")).ok().map(|file| (file.dev(), file.ino()))
}
