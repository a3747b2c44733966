"""One round of load, by the generator that suits the workload."""

import json
import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import BenchmarkError, tls
from .processes import locate, output_of, run_build
from .proxies.hawsepipe import REPOSITORY
from .workloads import BROWSER_HEADERS, HOST, LOOPBACK, PACED_REQUESTS_PER_SECOND, Traffic, Workload

PACKAGE = Path(__file__).resolve().parent
HEADER_OPTIONS = [f"--header={name}: {value}" for name, value in BROWSER_HEADERS.items()]


@dataclass(frozen=True)
class Load:
    """What the client saw in one round."""

    requests: int
    failures: int
    seconds: float
    p99_microseconds: float


def p99(values: Sequence[float]) -> float:
    """Return the 99th percentile by nearest rank, or 0 if there are no values."""
    return sorted(values)[math.ceil(len(values) * 0.99) - 1] if values else 0


def build_http3_load() -> Path:
    """Build the load generator for HTTP/3, and return its path."""
    target = ["--package=hawsepipe-harness", "--example=http3_load"]
    options = ["--release", "--message-format=json-render-diagnostics"]
    messages = run_build([locate("cargo"), "build", *options, *target], REPOSITORY)
    programs = (json.loads(line).get("executable") for line in messages.splitlines())
    return Path(next(filter(None, programs)))


class Generator:
    """Sends rounds of a fixed length, from the core that this process is pinned to."""

    def __init__(
        self, folder: Path, seconds: int, identity: tls.Identity, http3_load: Path | None
    ) -> None:
        """Keep working files in `folder`. Only HTTP/3 needs the last two."""
        self._identity = identity
        self._http3_load = http3_load
        self._seconds = seconds
        self._request_log = folder / "h2load.tsv"
        self._openssl_config = folder / "client.cnf"
        self._openssl_config.write_text(tls.CLIENT_CONFIG)

    def send(self, workload: Workload, port: int) -> Load:
        """Send one round to a port on loopback, and fail unless every response was right."""
        match workload.traffic:
            case Traffic.HTTP1:
                output = self._wrk(workload, port)
                load = Load(**json.loads(output.splitlines()[-1]))
            case Traffic.HTTP2 | Traffic.PACED:
                output = self._h2load(workload, port)
                load = self._read_h2load(workload, output)
            case Traffic.HTTP3:
                output = self._http3(workload, port)
                load = Load(**json.loads(output.splitlines()[-1]))
            case Traffic.HANDSHAKES:
                output = self._handshakes(workload, port)
                load = Load(**json.loads(output.splitlines()[-1]))
        if load.failures or not load.requests:
            raise BenchmarkError(f"{load.failures} failures in {load.requests} requests:\n{output}")
        return load

    def _run(self, *command: str) -> str:
        environment = {"OPENSSL_CONF": str(self._openssl_config), "PYTHONPATH": str(PACKAGE.parent)}
        return output_of(command, timeout=self._seconds + 30, environment=environment)

    def _wrk(self, workload: Workload, port: int) -> str:
        return self._run(
            "wrk",
            "--threads=1",
            f"--connections={workload.connections}",
            f"--duration={self._seconds}",
            f"--script={PACKAGE / 'wrk.lua'}",
            *(HEADER_OPTIONS if workload.browser else []),
            _url(workload, port),
            str(workload.document.size),
        )

    def _h2load(self, workload: Workload, port: int) -> str:
        # h2load appends to its log.
        self._request_log.unlink(missing_ok=True)
        pacing = ["--h1", f"--rps={PACED_REQUESTS_PER_SECOND // workload.connections}"]
        return self._run(
            "h2load",
            f"--clients={workload.connections}",
            f"--max-concurrent-streams={workload.streams}",
            f"--duration={self._seconds}",
            f"--connect-to={LOOPBACK}:{port}",
            f"--tls13-ciphers={tls.CIPHER}",
            f"--groups={tls.GROUP}",
            f"--log-file={self._request_log}",
            *(pacing if workload.traffic is Traffic.PACED else []),
            *(HEADER_OPTIONS if workload.browser else []),
            _url(workload, port),
        )

    def _read_h2load(self, workload: Workload, output: str) -> Load:
        counts = re.search(r"(\d+) failed, (\d+) errored, (\d+) timeout", output)
        data = re.search(r"\((\d+)\) data", output)
        protocol = "h2" if workload.traffic is Traffic.HTTP2 else "http/1.1"
        if not counts or not data or f"Application protocol: {protocol}\n" not in output:
            raise BenchmarkError(f"h2load did not speak {protocol}:\n{output}")
        # A line of the log holds a request's start, status and microseconds.
        rows = [line.split("\t") for line in self._request_log.read_text().splitlines()]
        if int(data[1]) < len(rows) * workload.document.size:
            raise BenchmarkError(f"bodies are missing or short:\n{output}")
        failures = max(*map(int, counts.groups()), sum(row[1] != "200" for row in rows))
        return Load(len(rows), failures, self._seconds, p99([int(row[2]) for row in rows]))

    def _http3(self, workload: Workload, port: int) -> str:
        round_ = {
            "url": _url(workload, port),
            "headers": BROWSER_HEADERS if workload.browser else {},
            "certificate": str(self._identity.certificate),
            "connections": workload.connections,
            "streams": workload.streams,
            "size": workload.document.size,
            "seconds": self._seconds,
        }
        return self._run(str(self._http3_load), json.dumps(round_))

    def _handshakes(self, workload: Workload, port: int) -> str:
        module = f"{__package__}.handshakes"
        return self._run(sys.executable, "-m", module, workload.name, str(port), str(self._seconds))


def _url(workload: Workload, port: int) -> str:
    return f"{'https' if workload.tls else 'http'}://{HOST}:{port}{workload.path}"
