"""Starting the backend and the proxies."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from . import backend
from .contenders import Contender
from .processes import Server, free_ports, running
from .proxies.settings import Setup
from .tls import create_identity
from .workloads import LOOPBACK


@dataclass(frozen=True)
class Cores:
    """The core of the proxies, and that of the load generator and the backend."""

    proxy: int
    load: int


@dataclass(frozen=True)
class Proxy:
    """A proxy that is serving."""

    contender: Contender
    server: Server
    setup: Setup

    def port(self, *, tls: bool) -> int:
        """Return the port for clients with or without TLS."""
        return self.setup.https_port if tls else self.setup.http_port


@contextmanager
def serving(
    chosen: Mapping[str, Contender], cores: Cores, root: Path, *, realistic: bool, http3: bool
) -> Iterator[list[Proxy]]:
    """Run the backend and the chosen proxies, each in a folder of its own under `root`."""
    identity = create_identity(root)
    with ExitStack() as stack:

        def start(name: str, command: list[str], allowed: list[int], health_port: int) -> Server:
            server = stack.enter_context(running(name, command, allowed, root / name))
            server.wait_until(partial(is_healthy, health_port))
            return server

        for name in ("backend", *chosen):
            (root / name).mkdir()
        [port] = free_ports(LOOPBACK, 1)
        start("backend", backend.configure(root / "backend", port), [cores.load], port)
        proxies = []
        for name, contender in chosen.items():
            http, https, health = free_ports(LOOPBACK, 3)
            setup = Setup(root / name, identity, port, http, https, health, realistic, http3)
            allowed = [cores.proxy, cores.load] if contender.has_both_cores else [cores.proxy]
            server = start(name, contender.configure(setup), allowed, setup.health_port)
            proxies.append(Proxy(contender, server, setup))
        yield proxies


def is_healthy(port: int) -> bool:
    """Say whether `/healthz` on this port answers 200."""
    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=1)) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == HTTPStatus.OK
    except (OSError, HTTPException):
        return False
