"""Measuring the proxies in turn, so that a machine's drift falls on all of them alike."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from . import BenchmarkError
from .load import Generator
from .servers import Proxy
from .workloads import Workload


@dataclass(frozen=True)
class Figures:
    """How one proxy did. CPU time is per request."""

    cpu_microseconds: float
    requests_per_second: float
    p99_milliseconds: float


def medians(rounds: Sequence[Figures]) -> Figures:
    """Return the median of each figure."""
    return Figures(
        median(figures.cpu_microseconds for figures in rounds),
        median(figures.requests_per_second for figures in rounds),
        median(figures.p99_milliseconds for figures in rounds),
    )


def measure(
    workload: Workload, proxies: Sequence[Proxy], generator: Generator, rounds: int
) -> dict[str, list[Figures]]:
    """Warm up, then return every round's figures by the proxy's name."""
    proxies = [proxy for proxy in proxies if workload.name in proxy.contender.workloads]
    if not proxies:
        return {}
    print(f"{workload.name} ", end="", file=sys.stderr, flush=True)
    results: dict[str, list[Figures]] = {proxy.server.name: [] for proxy in proxies}
    try:
        for proxy in proxies:
            _round(workload, proxy, generator)
        for number in range(rounds):
            first = number % len(proxies)
            for proxy in (*proxies[first:], *proxies[:first]):
                results[proxy.server.name].append(_round(workload, proxy, generator))
            print(".", end="", file=sys.stderr, flush=True)
    finally:
        print(file=sys.stderr)
    return results


def _round(workload: Workload, proxy: Proxy, generator: Generator) -> Figures:
    server = proxy.server
    members = server.members()
    before = server.settled_cpu_nanoseconds()
    try:
        load = generator.send(workload, proxy.port(tls=workload.tls))
    except BenchmarkError as error:
        raise server.failure(f"in {workload.name}, {error}") from error
    if server.process.poll() is not None or server.members() != members:
        raise server.failure(f"in {workload.name}, a process started or ended")
    spent = server.settled_cpu_nanoseconds() - before
    return Figures(
        cpu_microseconds=spent / 1000 / load.requests,
        requests_per_second=load.requests / load.seconds,
        p99_milliseconds=load.p99_microseconds / 1000,
    )
