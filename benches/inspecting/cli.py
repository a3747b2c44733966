"""Measures the CPU time of a request through the web application firewall.

hawsepipe, and nginx with ModSecurity, each get one worker, the recommended settings and Debian's
Core Rule Set at paranoia level 1, blocking. Each is also measured without its firewall. One client
sends requests that no rule matches over one connection. The figure is the median of the rounds, in
user and system time of the proxy's processes.

Needs Debian's nginx-light, libnginx-mod-http-modsecurity, modsecurity-crs and openssl.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

from comparison import BenchmarkError, machine
from comparison.arguments import executable, exit_on_signals, positive
from comparison.processes import Server, free_ports, running
from comparison.proxies import hawsepipe, nginx
from comparison.proxies.settings import Setup
from comparison.servers import is_healthy
from comparison.tls import create_identity
from comparison.workloads import HOST, LOOPBACK

# hawsepipe may take this share of nginx's time.
GOAL = 0.1
RULES = Path("/usr/share/modsecurity-crs/rules")
SETUP = Path("/etc/modsecurity/crs/crs-setup.conf")
MODULE = "load_module /usr/lib/nginx/modules/ngx_http_modsecurity_module.so;"
USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"


@dataclass(frozen=True)
class Request:
    """A request, and how many of it make a round."""

    name: str
    target: str
    count: int
    body: Path | None = None


REQUESTS = (
    Request("GET with three arguments", "/search?q=blue+running+shoes&page=2&sort=price_asc", 1000),
    Request(
        "4 KB of JSON", "/orders", 100, hawsepipe.REPOSITORY / "crates/firewall/benches/order.json"
    ),
)
ATTACK = Request("attack", "/search?q=<script>alert(1)</script>", 1)


def main() -> int:
    """Run the benchmark, and return the exit status."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=executable, help="hawsepipe; built if not given")
    parser.add_argument("--rounds", type=positive, default=5, help="rounds (default: 5)")
    options = parser.parse_args()
    exit_on_signals()
    try:
        binary = options.binary or hawsepipe.build()
        print(f"{machine.hardware()}\n")
        with tempfile.TemporaryDirectory(prefix="hawsepipe-firewall-") as root:
            _compare(binary, Path(root), options.rounds)
    except BenchmarkError as error:
        print(f"firewall: {error}", file=sys.stderr)
        return 1
    return 0


def _compare(binary: Path, root: Path, rounds: int) -> None:
    contenders: dict[str, Callable[[Setup], list[str]]] = {
        "nginx": partial(nginx.configure, "nginx"),
        "nginx with ModSecurity": _nginx_with_firewall,
        "hawsepipe": partial(hawsepipe.configure, binary),
        "hawsepipe with its firewall": partial(_hawsepipe_with_firewall, binary),
    }
    cores, identity = machine.choose_cores(), create_identity(root)
    with ExitStack() as stack:
        [backend] = free_ports(LOOPBACK, 1)
        command = nginx.command_for(
            root, f'server {{ listen {LOOPBACK}:{backend}; return 200 "ok\\n"; }}'
        )
        server = stack.enter_context(running("backend", command, [cores.load], root))
        server.wait_until(partial(is_healthy, backend))
        proxies = []
        for number, (name, configure) in enumerate(contenders.items()):
            http, https, health = free_ports(LOOPBACK, 3)
            setup = Setup(root / str(number), identity, backend, http, https, health)
            setup.folder.mkdir()
            command = configure(setup)
            server = stack.enter_context(running(name, command, [cores.proxy], setup.folder))
            server.wait_until(partial(is_healthy, health))
            _send(ATTACK, http, HTTPStatus.FORBIDDEN if "with" in name else HTTPStatus.OK)
            proxies.append((server, http))

        print(f"| CPU time, µs | {' | '.join(contenders)} | Share |\n{'|---' * 6}|")
        shares = []
        for request in REQUESTS:
            # The first round fills the caches, and is left out.
            table = [[_measure(request, *proxy) for proxy in proxies] for _ in range(rounds + 1)]
            times = [statistics.median(column) for column in zip(*table[1:], strict=True)]
            shares.append(times[3] / times[1])
            cells = " | ".join(f"{time:,.0f}" for time in times)
            print(f"| {request.name} | {cells} | {shares[-1]:.1%} |", flush=True)
    if max(shares) > GOAL:
        raise BenchmarkError(f"hawsepipe took {max(shares):.1%} of nginx's time; the goal is 10%")


def _nginx_with_firewall(setup: Setup) -> list[str]:
    base = Path("/etc/nginx/modsecurity.conf").read_text().splitlines()
    kept = [line for line in base if not line.startswith(("SecAudit", "SecStatusEngine"))]
    text = "\n".join([*kept, "SecRuleEngine On", f"Include {SETUP}", f"Include {RULES}/*.conf\n"])
    rules = setup.folder / "rules.conf"
    rules.write_text(text.replace("unicode.mapping", "/etc/nginx/unicode.mapping"))
    directives = f"modsecurity on; modsecurity_rules_file {rules};"
    return nginx.configure("nginx", setup, MODULE, directives)


def _hawsepipe_with_firewall(binary: Path, setup: Setup) -> list[str]:
    folder = setup.folder / "crs"
    folder.mkdir()
    for path in (SETUP, RULES):
        (folder / path.name).symlink_to(path)
    settings = {
        "enable-modsecurity": "true",
        "enable-owasp-modsecurity-crs": "true",
        "modsecurity-snippet": "Include /etc/nginx/modsecurity/modsecurity.conf\nSecRuleEngine On",
    }
    variation = hawsepipe.Variation(settings, [f"--owasp-crs-directory={folder}"])
    return hawsepipe.configure(binary, setup, variation)


def _measure(request: Request, server: Server, port: int) -> float:
    """Return the microseconds of CPU time for each request of one round."""
    before = server.settled_cpu_nanoseconds()
    _send(request, port, HTTPStatus.OK)
    return (server.settled_cpu_nanoseconds() - before) / request.count / 1000


def _send(request: Request, port: int, expected: HTTPStatus) -> None:
    body = request.body.read_bytes() if request.body else None
    headers = {"Host": HOST, "User-Agent": USER_AGENT, "Accept": "*/*"}
    if body:
        headers["Content-Type"] = "application/json"
    with closing(HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        for _ in range(request.count):
            connection.request("POST" if body else "GET", request.target, body, headers)
            response = connection.getresponse()
            response.read()
            if response.status != expected:
                raise BenchmarkError(f"{request.name}: {response.status} in place of {expected}")
