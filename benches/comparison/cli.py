"""The command line, and the steps of a run."""

import argparse
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from . import BenchmarkError, machine, preflight
from .arguments import executable, exit_on_signals, positive
from .contenders import LATEST_NGINX, OURS, Contender, everyone
from .load import Generator, build_http3_load
from .proxies import hawsepipe, nginx
from .report import Report
from .rounds import Figures, measure
from .servers import Cores, serving
from .workloads import WORKLOADS, Workload

PROXIES = everyone(Path(OURS))
TOOLS = ("nginx", "wrk", "h2load", "openssl")

DESCRIPTION = """\
Measure hawsepipe's CPU time per request beside that of nginx and HAProxy.

Each proxy has one worker on one core; the load generator and an nginx backend
share another. These three keep backend connections alive, add the same
forwarding headers, write no access log and use the same TLS parameters.

After a warm-up the proxies take turns, and a figure is the median of the
rounds. CPU time is user and system time of all of a proxy's threads and
processes, and includes opening the round's connections. Any error or wrong
response fails the run. Only ratios within one run are comparable, and
requests a second may be limited by the load generator's core.

Needs Linux with two cores, and from Debian:
  apt-get install nginx haproxy wrk nghttp2-client openssl
Traefik must be on PATH too, and micromamba to install the latest nginx from
conda-forge, unless --proxies leaves them out. Of the peers only Traefik has
HTTP/3, whose load comes from tests/harness/examples/http3_load.rs.
"""


def main() -> int:
    """Run the benchmark, and return the exit status."""
    options = _parser().parse_args()
    exit_on_signals()
    try:
        report = _run(options)
    except BenchmarkError as error:
        print(f"compare: {error}", file=sys.stderr)
        return 1
    if options.chart:
        options.chart.write_text(report.as_chart())
    print(report.as_json() if options.json else report.as_markdown())
    return 0


def _run(options: argparse.Namespace) -> Report:
    cores = machine.choose_cores()
    is_built = any(PROXIES[name].program == OURS for name in options.proxies)
    known = everyone(options.binary or hawsepipe.build()) if is_built else PROXIES
    chosen = {name: known[name] for name in options.proxies}
    if LATEST_NGINX in chosen:
        nginx.install_latest()
    if options.baseline:
        chosen["baseline"] = everyone(options.baseline)[OURS]
    programs = {
        name: contender.program
        for name, contender in chosen.items()
        if name == OURS or contender.program != known[OURS].program
    }
    versions = machine.versions(programs | {name: name for name in TOOLS})

    workloads = [WORKLOADS[name] for name in options.workloads or WORKLOADS]
    if any(workload.http3 for workload in workloads) and not options.http3_load:
        options.http3_load = build_http3_load()

    # The load generators inherit this; it comes after the builds, which may use every core.
    os.sched_setaffinity(0, {cores.load})
    results: dict[str, dict[str, list[Figures]]] = {}
    for configuration in sorted({(it.realistic, it.http3) for it in workloads}):
        group = [it for it in workloads if (it.realistic, it.http3) == configuration]
        results |= _measure_all(group, chosen, cores, options)
    summaries = {name: contender.summary for name, contender in chosen.items()}
    return Report(
        machine.hardware(), versions, summaries, cores, options.rounds, options.seconds, results
    )


def _measure_all(
    workloads: Sequence[Workload],
    chosen: Mapping[str, Contender],
    cores: Cores,
    options: argparse.Namespace,
) -> dict[str, dict[str, list[Figures]]]:
    """Start the proxies once for workloads that share a configuration, and measure each."""
    names = {workload.name for workload in workloads}
    wanted = {name: it for name, it in chosen.items() if not names.isdisjoint(it.workloads)}
    if not wanted:
        return {}
    realistic, http3 = workloads[0].realistic, workloads[0].http3
    with (
        TemporaryDirectory(prefix="hawsepipe-compare-") as folder,
        serving(wanted, cores, Path(folder), realistic=realistic, http3=http3) as proxies,
    ):
        for proxy in proxies:
            preflight.check(proxy)
        identity = proxies[0].setup.identity
        generator = Generator(Path(folder), options.seconds, identity, options.http3_load)
        results = {it.name: measure(it, proxies, generator, options.rounds) for it in workloads}
    return {name: measured for name, measured in results.items() if measured}


def _parser() -> argparse.ArgumentParser:
    workloads = [f"  {name:11}{workload.summary}" for name, workload in WORKLOADS.items()]
    others = [f"  {name:13}{proxy.summary}" for name, proxy in PROXIES.items() if proxy.summary]
    parser = argparse.ArgumentParser(
        description=DESCRIPTION,
        epilog="\n".join(["workloads:", *workloads, "", "other proxies:", *others]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", type=_one_of(WORKLOADS), metavar="WORKLOAD", help="default: all")
    add("--rounds", type=positive, default=13, metavar="N", help="default: %(default)s")
    add("--seconds", type=positive, default=1, metavar="N", help="of a round; default: 1")
    add("--proxies", type=_proxies, default=",".join(PROXIES), help="default: %(default)s")
    add("--binary", type=executable, metavar="PATH", help="default: run pgo/build")
    add("--baseline", type=executable, metavar="PATH", help="a second hawsepipe to measure")
    add("--http3-load", type=executable, metavar="PATH", help="default: build it with cargo")
    add("--chart", type=Path, metavar="PATH", help="also draw the CPU times, as SVG")
    add("--json", action="store_true", help="print JSON, with every round, instead of Markdown")
    return parser


def _one_of(names: Collection[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(names)}")
        return text

    return parse


def _proxies(text: str) -> list[str]:
    return list(map(_one_of(PROXIES), text.split(",")))
