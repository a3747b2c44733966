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


class Visitor:
    """A client with one connection, which it opens again if it must."""

    def __init__(self, port: int) -> None:
        """Connect on first use."""
        self._connection = HTTPConnection(LOOPBACK, port, timeout=10)

    def pod_behind(self, site: str) -> str | None:
        """Return the address of the pod that answers for a site, or None after any failure."""
        with suppress(OSError, HTTPException):
            self._connection.request("GET", "/api", headers={"Host": f"{site}.{DOMAIN}"})
            response = self._connection.getresponse()
            body = response.read().decode()
            return body if response.status == HTTPStatus.OK else None
        self.close()
        return None

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()


@dataclass(frozen=True)
class Pod:
    """A hawsepipe that serves."""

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


@contextmanager
def serving(
    binary: Path, name: str, flags: Sequence[str], folder: Path, site: str
) -> Iterator[Pod]:
    """Start hawsepipe as the pod `name`, and wait until a request for `site` gets through."""
    [port] = free_ports(LOOPBACK, 1)
    command = [
        *(str(binary), f"--configmap={NAMESPACE}/settings", f"--http-port={port}"),
        *("--https-port=0", "--healthz-port=0", "--status-port=0", *flags),
    ]
    began = time.monotonic()
    with running(name, command, folder, {"POD_NAME": name, "POD_NAMESPACE": NAMESPACE}) as server:
        with closing(Visitor(port)) as visitor:
            wait_for(server, "it serves", lambda: visitor.pod_behind(site) is not None, 0.01)
        yield Pod(server, port, time.monotonic() - began)
