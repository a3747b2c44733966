"""One running hawsepipe, and requests through it."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from comparison.processes import Server, free_ports

from .control_plane import wait_for
from .namespace import running
from .objects import DOMAIN, NAMESPACE

LOOPBACK = "127.0.0.1"
LEASE_SECONDS = 5
QUIET_MILLISECONDS = 30


class Visitor:
    """A client with one connection, which it opens again if it must."""

    def __init__(self, port: int) -> None:
        """Connect on first use."""
        self._connection = HTTPConnection(LOOPBACK, port, timeout=10)

    def ask(self, site: str) -> tuple[int, str]:
        """Return the status and the body of a site's answer; 0 if there is none."""
        with suppress(OSError, HTTPException):
            self._connection.request("GET", "/api", headers={"Host": f"{site}.{DOMAIN}"})
            response = self._connection.getresponse()
            return response.status, response.read().decode()
        self.close()
        return 0, ""

    def pod_behind(self, site: str) -> str | None:
        """Return the address of the pod that answers for a site, or None after any failure."""
        status, body = self.ask(site)
        return body if status == HTTPStatus.OK else None

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()


@dataclass(frozen=True)
class Pod:
    """A proxy that runs."""

    server: Server
    port: int
    start_seconds: float

    def mebibytes(self, field: str) -> float:
        """Return `VmRSS`, or `VmHWM`, which is its highest value so far."""
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        found = re.search(rf"^{field}:\s*(\d+) kB", status, re.MULTILINE)
        if found is None:
            raise self.server.failure("has exited")
        return int(found[1]) / 1024

    def cpu_milliseconds(self) -> float:
        """Return the CPU time of all its threads so far."""
        tasks = Path(f"/proc/{self.server.process.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e6

    def wait_until_quiet(self) -> None:
        """Wait until it has the Lease and has written every status."""
        time.sleep(LEASE_SECONDS)
        for _ in range(400):
            before = self.cpu_milliseconds()
            time.sleep(3)
            if self.cpu_milliseconds() - before < QUIET_MILLISECONDS:
                return
        raise self.server.failure("never came to rest")


def command_for(binary: Path, port: int, flags: Sequence[str]) -> list[str]:
    """Return the command that runs hawsepipe with only its HTTP port."""
    return [
        *(str(binary), f"--configmap={NAMESPACE}/settings", f"--http-port={port}"),
        *("--https-port=0", "--healthz-port=0", "--status-port=0", *flags),
    ]


@contextmanager
def serving(
    binary: Path, name: str, flags: Sequence[str], folder: Path, site: str
) -> Iterator[Pod]:
    """Start hawsepipe as the pod `name`, and wait until a request for `site` gets through."""
    [port] = free_ports(LOOPBACK, 1)
    command, began = command_for(binary, port, flags), time.monotonic()
    with running(name, command, folder, {"POD_NAME": name, "POD_NAMESPACE": NAMESPACE}) as server:
        with closing(Visitor(port)) as visitor:
            wait_for(server, "it serves", lambda: visitor.pod_behind(site) is not None, 0.01)
        yield Pod(server, port, time.monotonic() - began)
