"""The command line, and the steps of a run."""

import argparse
import os
import socket
import sys
from contextlib import closing
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from comparison import BenchmarkError, backend
from comparison.arguments import executable, exit_on_signals, positive
from comparison.processes import free_ports, running
from comparison.proxies import hawsepipe
from comparison.proxies.settings import Setup
from comparison.servers import is_healthy
from comparison.tls import create_identity
from comparison.workloads import BROWSER_HEADERS, HOST, LOOPBACK, SMALL

from . import callgrind

WARM_UP_REQUESTS = 500
# This thread polls the folder of manifests, so its count grows with time and not with requests.
POLLING_THREAD = "manifests"
VARIATIONS = {
    "ingress": hawsepipe.Variation(),
    "observed": hawsepipe.OBSERVED,
    "httproute": hawsepipe.Variation(has_gateway=True),
}

DESCRIPTION = f"""\
Count the user-space instructions that hawsepipe runs for a plain HTTP/1.1 request.

The proxy has one worker and runs under callgrind, in front of nginx. One client
sends a browser's GET for 1 KB on one keep-alive connection, a request at a
time. Counting starts after {WARM_UP_REQUESTS} requests. It covers every thread but the one
that polls the manifests, and leaves out the kernel. The variations are an
Ingress, the same with the access log and metrics, and an HTTPRoute.

Each round has a new process, because the count varies a little between
processes. A figure is the median of the rounds, and the spread is the distance
between the highest and the lowest. Other load on the machine hardly changes
them. The compiler, the C library and the processor's features do, so compare
binaries on one machine. Any error or wrong response fails the run.

Needs Linux, and from Debian:
  apt-get install nginx openssl valgrind
"""


def main() -> int:
    """Run the benchmark, and return the exit status."""
    options = _parser().parse_args()
    exit_on_signals()
    try:
        binary = options.binary or hawsepipe.build()
        print("| Variation | Instructions for a request | Spread |\n|---|--:|--:|")
        for name in VARIATIONS:
            rounds = [_round(binary, name, options) for _ in range(options.rounds)]
            middle = median(rounds)
            spread = (max(rounds) - min(rounds)) / middle
            print(f"| {name} | {middle:,.0f} | {spread:.2%} |", flush=True)
    except BenchmarkError as error:
        print(f"instructions: {error}", file=sys.stderr)
        return 1
    return 0


def _round(binary: Path, name: str, options: argparse.Namespace) -> float:
    """Return a new process's instructions for a request, with the variation called `name`."""
    cores = sorted(os.sched_getaffinity(0))
    with TemporaryDirectory(prefix="hawsepipe-instructions-") as temporary:
        root = Path(temporary)
        backend_folder, folder = root / "backend", root / "proxy"
        backend_folder.mkdir()
        folder.mkdir()
        backend_port, http, https, health = free_ports(LOOPBACK, 4)
        setup = Setup(folder, create_identity(root), backend_port, http, https, health)
        nginx_command = backend.configure(backend_folder, setup.backend_port)
        command = hawsepipe.configure(binary, setup, VARIATIONS[name])
        with (
            running("backend", nginx_command, cores, backend_folder) as nginx,
            running("hawsepipe", callgrind.command_for(command, folder), cores, folder) as proxy,
        ):
            nginx.wait_until(partial(is_healthy, setup.backend_port))
            proxy.wait_until(partial(is_healthy, setup.health_port))
            try:
                with closing(_connect(setup.http_port)) as connection:
                    _send(connection, WARM_UP_REQUESTS)
                    callgrind.take_counts(proxy, folder)
                    _send(connection, options.requests)
                    counts = callgrind.take_counts(proxy, folder)
            except (BenchmarkError, OSError, HTTPException) as error:
                raise proxy.failure(str(error)) from error
            if options.profiles:
                callgrind.save_profiles(folder, options.profiles / name)
    if counts.pop(POLLING_THREAD, None) is None:
        raise BenchmarkError(f"no thread is called {POLLING_THREAD}")
    return counts.total() / int(options.requests)


def _connect(port: int) -> HTTPConnection:
    connection = HTTPConnection(HOST)
    # A closed connection is a failure, not a reason to look the host up.
    connection.auto_open = 0
    connection.sock = socket.create_connection((LOOPBACK, port), timeout=30)
    return connection


def _send(connection: HTTPConnection, requests: int) -> None:
    body = SMALL.body
    for _ in range(requests):
        connection.request("GET", SMALL.path, headers=BROWSER_HEADERS)
        response = connection.getresponse()
        if (response.status, response.read()) != (HTTPStatus.OK, body):
            raise BenchmarkError(f"a response with status {response.status} is not the backend's")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=DESCRIPTION, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--binary", type=executable, metavar="PATH", help="default: run pgo/build")
    add("--rounds", type=positive, default=5, metavar="N", help="default: %(default)s")
    add("--requests", type=positive, default=2000, metavar="N", help="in a round; default: 2000")
    add("--profiles", type=Path, metavar="DIR", help="keep the last round for callgrind_annotate")
    return parser
