"""Running programs, and reading their CPU time.

A server gets a process group of its own. That group is what is measured, and all that is ended.
"""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import BenchmarkError

START_SECONDS = 20
STOP_SECONDS = 5
POLL_SECONDS = 0.01
IDLE_NANOSECONDS = 100_000
SETTLE_POLLS = 20


def locate(program: str) -> str:
    """Find a program on PATH or in sbin, which Debian leaves off an ordinary user's PATH."""
    found = shutil.which(program) or shutil.which(program, path="/usr/local/sbin:/usr/sbin")
    if found is None:
        raise BenchmarkError(f"cannot find {program}; --help lists what is needed")
    return found


def output_of(
    command: Sequence[str],
    *,
    timeout: float = 30,
    environment: Mapping[str, str] | None = None,
    check: bool = True,
) -> str:
    """Run a program to its end, and return what it wrote to stdout and stderr."""
    try:
        finished = subprocess.run(
            [locate(command[0]), *command[1:]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(environment or {})},
            text=True,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise BenchmarkError(f"{command[0]} did not end in {timeout} s") from None
    if check and finished.returncode != 0:
        raise BenchmarkError(f"{command[0]} exited with {finished.returncode}:\n{finished.stdout}")
    return finished.stdout


def run_build(
    command: Sequence[str], folder: Path, environment: Mapping[str, str] | None = None
) -> str:
    """Run a build in `folder` with its progress shown, and return what it wrote to stdout."""
    finished = subprocess.run(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        env={**os.environ, **(environment or {})},
        text=True,
        check=False,
    )
    if finished.returncode != 0:
        raise BenchmarkError(f"{' '.join(command)} failed")
    return finished.stdout


def free_ports(address: str, count: int) -> list[int]:
    """Return distinct ports on which nothing listens."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((address, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


@dataclass(frozen=True)
class Server:
    """A running program with its children."""

    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def failure(self, problem: str) -> BenchmarkError:
        """Describe a problem, with the end of the server's log."""
        lines = self.log.read_text(errors="replace").splitlines()[-20:]
        return BenchmarkError("\n  ".join([f"{self.name}: {problem}", *lines]))

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        """Wait for the server to be ready; fail if it exits or takes too long."""
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if self.process.poll() is not None:
                raise self.failure(f"exited with {self.process.returncode}")
            if time.monotonic() > deadline:
                raise self.failure(f"not ready after {START_SECONDS} s")
            time.sleep(POLL_SECONDS)

    def members(self) -> set[int]:
        """Return the ids of the server's processes."""
        members = set()
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(ProcessLookupError, PermissionError):
                if os.getpgid(int(entry.name)) == self.process.pid:
                    members.add(int(entry.name))
        return members

    def settled_cpu_nanoseconds(self) -> int:
        """Return user and system time so far, once the work left by the last client is done."""
        members = self.members()
        total = sum(map(_cpu_nanoseconds, members))
        for _ in range(SETTLE_POLLS):
            time.sleep(POLL_SECONDS)
            previous, total = total, sum(map(_cpu_nanoseconds, members))
            if total - previous < IDLE_NANOSECONDS:
                break
        return total


def _cpu_nanoseconds(pid: int) -> int:
    # The clock that clock_getcpuclockid(3) returns on Linux. It is exact, unlike /proc/PID/stat,
    # and keeps the time of threads that have ended, unlike /proc/PID/task/*/schedstat.
    return time.clock_gettime_ns(~pid << 3 | 2)


@contextmanager
def running(name: str, command: Sequence[str], cores: list[int], folder: Path) -> Iterator[Server]:
    """Run a server with all its threads and children pinned to these cores."""
    log, allowed = folder / "output.log", ",".join(map(str, cores))
    with log.open("wb") as output:
        process = subprocess.Popen(
            [locate("taskset"), "--cpu-list", allowed, locate(command[0]), *command[1:]],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield Server(name, process, log)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
