"""The command line and the steps of `benches/scale`."""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from comparison import BenchmarkError, machine
from comparison.arguments import executable, exit_on_signals, positive
from comparison.processes import output_of
from comparison.proxies import hawsepipe

from . import changes, control_plane, cost, gateways, namespace, objects
from .control_plane import FOLLOWER, LEADER, ControlPlane, wait_for
from .pod import Pod, serving

STARTS = 3
PUBLISHED = "192.0.2.80"
# Two rounds of watches.
QUIET_SECONDS = 100
SITES_IN_A_FILE = 1000
# Each pod answers with its address.
BACKEND = f"""\
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 9000; }}
http {{
    access_log off; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen {objects.POD_PORT}; return 200 $server_addr; }}
}}
"""

DESCRIPTION = f"""\
Measure hawsepipe's start, memory and changes in a large cluster.

A real etcd and kube-apiserver hold the sites. Each has an Ingress with two paths,
a Service and three endpoints. The measured pod is the leader, and writes status
and Events. Then a fifth of the sites get a TLS Secret each, and then Secrets and
ConfigMaps that nothing names are added. For each of these three clusters:

  start    from the launch to the first answer of a backend; the median of {STARTS}
  memory   VmRSS after the changes, and VmHWM, its highest value
  changes  from the API server's answer to the first request that shows the
           change, for new Ingresses and new endpoints in turn
  failed   requests of another client, for the sites that change

A second pod, which does not lead, shows what each costs the API server. The same
sites, and ten times as many, are also served from files.

With --cost it measures only the CPU time of all of the pod's threads in the
{cost.WINDOW_SECONDS} s after one change, as the median of {cost.ROUNDS}. It does so
for --sites and ten times as many, from files of {cost.SITES_IN_A_FILE} sites and from
the API server. The changed object has a file of its own. The pod leads and
writes statuses, but no Events.

With --gateway the sites have HTTPRoutes of one Gateway, and Traefik takes its turn
if it is on PATH. First {gateways.ATTACHED_ROUTES:,} routes are created as fast as the API server
takes them, until attachedRoutes is right. Then the proxy starts with all routes.
The changes are new routes, and routes that get another backend and a header
filter, for {gateways.CHANGES_SECONDS} s at most. It needs kubectl, and Go to fetch the CRDs.

It runs in network and process namespaces of its own, and needs root or user
namespaces, nginx, openssl, and etcd and kube-apiserver in $KUBE_BIN or on PATH.
"""


def main() -> int:
    """Run the benchmark, and return the exit status."""
    parser = _parser()
    options = parser.parse_args()
    if not 1 <= options.changes // 2 <= options.sites:
        parser.error("--changes must be between 2 and twice --sites")
    exit_on_signals()
    try:
        if not namespace.is_inside():
            crds = [f"--crds={gateways.download_crds()}"] if options.gateway else []
            namespace.enter([f"--binary={options.binary or hawsepipe.build()}", *crds])
        if "KUBE_BIN" in os.environ:
            os.environ["PATH"] = f"{os.environ['KUBE_BIN']}:{os.environ['PATH']}"
        namespace.furnish()
        with TemporaryDirectory(prefix="hawsepipe-scale-") as folder:
            _run(options, Path(folder))
    except BenchmarkError as error:
        print(f"scale: {error}", file=sys.stderr)
        return 1
    return 0


def _run(options: argparse.Namespace, folder: Path) -> None:
    print(f"{machine.hardware()}; {output_of(['kube-apiserver', '--version'])}", flush=True)
    (folder / "nginx.conf").write_text(BACKEND)
    backend = ["nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
    with namespace.running("nginx", backend, folder), control_plane.started(folder) as plane:
        if options.cost:
            # The first Events of 50,000 Ingresses take 17 minutes, and would hide all else.
            flags = [*_flags(plane, LEADER), "--disable-sync-events"]
            cost.report(options.binary, plane, options.sites, flags)
        elif options.gateway:
            sizes = options.sites, options.changes
            gateways.report(options.binary, _flags(plane, LEADER), plane, options.crds, sizes)
        else:
            _clusters(options, plane)
            _follower(options, plane)


def _clusters(options: argparse.Namespace, plane: ControlPlane) -> None:
    api, secured = plane.api, range(options.sites // 5)
    for item in objects.foundation():
        api.create(item)
    api.each(api.create, objects.sites(range(options.sites)))
    print(
        "| Cluster | Start, s | Memory, MiB | Peak, MiB | New Ingress, ms: median, worst "
        "| New endpoints, ms: median, worst | Failed requests |\n" + "|---" * 7 + "|"
    )
    _cluster(options, plane, f"{options.sites:,} Ingresses", 1)

    pair = control_plane.create_key_pair(plane.folder, "sites", f"DNS:*.{objects.DOMAIN}")
    certificate, key = (path.read_bytes() for path in pair)
    api.each(api.create, (objects.tls_secret(number, certificate, key) for number in secured))
    api.each(api.patch, map(objects.tls_patch, secured))
    _cluster(options, plane, f"and {len(secured):,} TLS Secrets", 2)

    api.each(api.create, objects.unrelated(options.unrelated))
    _cluster(options, plane, f"and {options.unrelated} MB that nothing names", 3)


def _flags(plane: ControlPlane, user: str) -> list[str]:
    return [f"--kubeconfig={plane.kubeconfig(user)}", f"--publish-status-address={PUBLISHED}"]


def _cluster(options: argparse.Namespace, plane: ControlPlane, title: str, generation: int) -> None:
    last, starts = f"site-{options.sites - 1}", []
    for number in range(STARTS):
        with serving(options.binary, LEADER, _flags(plane, LEADER), plane.folder, last) as pod:
            starts.append(pod.start_seconds)
            if number < STARTS - 1:
                continue
            if generation == 1:
                _wait_for_statuses(plane, pod, options.sites)
            result = changes.measure(plane.api, pod, options.changes, generation)
            if "does not exist" in pod.server.log.read_text():
                raise pod.server.failure("has missed an object")
            cells = [
                *(title, f"{median(starts):.2f}"),
                *(f"{pod.mebibytes(field):.1f}" for field in ("VmRSS", "VmHWM")),
                *(
                    f"{median(it):.1f}, {max(it):.1f}"
                    for it in (result.ingresses, result.endpoints)
                ),
                f"{result.load.failures} of {result.load.requests:,}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


def _wait_for_statuses(plane: ControlPlane, pod: Pod, sites: int) -> None:
    target = objects.path_of(objects.named("Ingress", "")).rstrip("/") + "?resourceVersion=0"

    def are_written() -> bool:
        return plane.api.call("GET", target).count(f'"{PUBLISHED}"'.encode()) >= sites

    wait_for(pod.server, "every Ingress has its address", are_written, 3)


def _follower(options: argparse.Namespace, plane: ControlPlane) -> None:
    lease = objects.path_of(objects.named("Lease", "ingress-controller-leader"))
    held = {"spec": {"holderIdentity": LEADER, "leaseDurationSeconds": 3600}}
    plane.api.call("PATCH", lease.replace("/api/", "/apis/coordination.k8s.io/"), held)
    listed, cpu = plane.api.listed_bytes(), plane.server.settled_cpu_nanoseconds()
    with serving(options.binary, FOLLOWER, _flags(plane, FOLLOWER), plane.folder, "site-0"):
        cpu = plane.server.settled_cpu_nanoseconds() - cpu
        time.sleep(2)
        began, at_start = time.monotonic(), plane.follower_calls()
        listed = plane.api.listed_bytes() - listed
        # This pod is idle, so the time is used.
        _files(options, plane.folder)
        time.sleep(max(0, began + QUIET_SECONDS - time.monotonic()))
        later, minutes = plane.follower_calls() - at_start, (time.monotonic() - began) / 60
    print("\n| A pod that does not lead | At its start | Then, a minute |\n|---|---|---|")
    for verb in sorted(at_start | later):
        print(f"| `{verb}` requests | {at_start[verb]} | {later[verb] / minutes:.1f} |")
    print(f"| Listed, MB | {listed / 1e6:.1f} | |\n| The API server's CPU, s | {cpu / 1e9:.1f} | |")


def _files(options: argparse.Namespace, folder: Path) -> None:
    print("\n| From files | Start, s | Memory, MiB | Peak, MiB |\n|---|---|---|---|")
    for sites in (options.sites, options.sites * 10):
        manifests = folder / f"manifests-{sites}"
        manifests.mkdir()
        for first in range(0, sites, SITES_IN_A_FILE):
            items = objects.sites(range(first, min(sites, first + SITES_IN_A_FILE)))
            (manifests / f"{first}.yaml").write_text("\n---\n".join(map(json.dumps, items)))
        flags = [f"--manifests={manifests}"]
        with serving(options.binary, "files", flags, folder, f"site-{sites - 1}") as pod:
            memory = f"{pod.mebibytes('VmRSS'):.1f} | {pod.mebibytes('VmHWM'):.1f}"
            print(f"| {sites:,} Ingresses | {pod.start_seconds:.2f} | {memory} |", flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=DESCRIPTION, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, default = parser.add_argument, "default: %(default)s"
    add("--sites", type=positive, default=5000, metavar="N", help=default)
    add("--changes", type=positive, default=400, metavar="N", help=default)
    add("--unrelated", type=positive, default=200, metavar="MB", help=default)
    add("--cost", action="store_true", help="measure the CPU time of one change")
    add("--gateway", action="store_true", help="measure HTTPRoutes, beside Traefik")
    add("--crds", type=Path, help=argparse.SUPPRESS)
    add("--binary", type=executable, metavar="PATH", help="default: run pgo/build")
    return parser
