"""Namespaces of the benchmark's own, which reach nothing outside and leave nothing running."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from comparison.processes import Server, locate, output_of

# The API server refuses loopback addresses in an EndpointSlice.
PODS = "10.244.0.0/16"
MARK = "HAWSEPIPE_SCALE_INSIDE"


def is_inside() -> bool:
    """Say whether `enter` has started this process."""
    return os.getpid() == 1 and MARK in os.environ


def enter(more_arguments: Sequence[str]) -> NoReturn:
    """Run this program again, in new namespaces."""
    unshare = [locate("unshare"), "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    command = [*unshare, sys.executable, *sys.argv, *more_arguments]
    os.execve(command[0], command, {**os.environ, MARK: "1"})


def furnish() -> None:
    """Make every pod's address a local one."""
    output_of(["ip", "link", "set", "lo", "up"])
    output_of(["ip", "address", "add", PODS, "dev", "lo"])


@contextmanager
def running(
    name: str, command: Sequence[str], folder: Path, environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Run a program on any core, and kill it afterwards."""
    log = folder / f"{name}.log"
    inherited = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
    with log.open("wb") as output:
        process = subprocess.Popen(
            [locate(command[0]), *command[1:]],
            cwd=folder,
            env={**inherited, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield Server(name, process, log)
    finally:
        process.kill()
        process.wait()
