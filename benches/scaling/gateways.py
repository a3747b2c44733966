"""HTTPRoutes at scale, beside Traefik."""

import json
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from statistics import median

from comparison import BenchmarkError
from comparison.processes import output_of

from . import changes, objects
from .control_plane import ADMIN, LEADER, ControlPlane, wait_for
from .namespace import running
from .objects import NAMESPACE, Object
from .pod import Pod, Visitor, command_for

PORT = 8000
ATTACHED_ROUTES = 1000
# A proxy that is slow to follow gets fewer changes.
CHANGES_SECONDS = 30
GATEWAY = objects.named("Gateway", "main")
SUITE = Path(__file__).resolve().parents[2] / "tests" / "gateway"


@dataclass(frozen=True)
class Contender:
    """A controller, and the command that runs it."""

    name: str
    controller: str
    command: Sequence[str]


def download_crds() -> Path:
    """Return the folder of the standard CRDs, of the version that the conformance suite has."""
    answer = output_of(
        ["go", "-C", str(SUITE), "mod", "download", "-json", "sigs.k8s.io/gateway-api"]
    )
    return Path(json.loads(answer)["Dir"]) / "config" / "crd" / "standard"


def report(
    binary: Path, flags: Sequence[str], plane: ControlPlane, crds: Path, sizes: tuple[int, int]
) -> None:
    """Print the tables. `sizes` are the numbers of sites and of changes."""
    (sites, count), api = sizes, plane.api
    kubectl = ["kubectl", f"--kubeconfig={plane.kubeconfig(ADMIN)}", f"--cache-dir={plane.folder}"]
    output_of([*kubectl, "apply", "--server-side", f"--filename={crds}"])
    output_of([*kubectl, "wait", "--for=condition=Established", "crd", "--all"])
    contenders = list(_contenders(binary, flags))
    classes = [
        objects.named("GatewayClass", it.name, spec={"controllerName": it.controller})
        for it in contenders
    ]
    for item in (*objects.foundation(), *classes):
        api.create(item)
    api.each(api.create, (it for it in objects.sites(range(sites)) if it["kind"] != "Ingress"))

    attached = min(sites, ATTACHED_ROUTES)
    print(f"| Attaching {attached:,} routes | After the last, s | Writes to the Gateway |")
    print("|---|--:|--:|")
    for contender in contenders:
        if contender is not contenders[0]:
            api.call("DELETE", objects.path_of(_route(0)).rpartition("/")[0])
        with _serving(contender, plane) as pod:
            print(f"| {contender.name} | {_attach(plane, pod, attached)} |", flush=True)

    api.each(api.create, map(_route, range(attached, sites)))
    print(
        f"\n| {sites:,} HTTPRoutes | Start, s | Peak, MiB | New route, ms: median, worst "
        "| Answers until its first 200 | New backend and filter, ms: median, worst "
        "| Failed requests |\n" + "|---" * 7 + "|"
    )
    for turn, contender in enumerate(contenders, 1):
        with _serving(contender, plane) as pod:
            try:
                cells = _follow(plane, pod, sites, count // 2, turn)
            except BenchmarkError as error:
                if contender is contenders[0]:
                    raise
                cells = [str(error).partition("\n")[0]]
            print(f"| {contender.name} | {' | '.join(cells)} |", flush=True)


def _contenders(binary: Path, flags: Sequence[str]) -> Iterator[Contender]:
    shared = f"--shared-gateway={NAMESPACE}/main"
    yield Contender(
        "hawsepipe", "hawsepipe.io/gateway", command_for(binary, PORT, [*flags, shared])
    )
    if shutil.which("traefik"):
        command = [
            *("traefik", "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false"),
            *("--providers.kubernetesGateway", f"--entryPoints.web.address=:{PORT}"),
        ]
        yield Contender("traefik", "traefik.io/gateway-controller", command)


@contextmanager
def _serving(contender: Contender, plane: ControlPlane) -> Iterator[Pod]:
    """Give the Gateway to a contender, and run that."""
    listener = {"name": "web", "protocol": "HTTP", "port": PORT}
    spec = {"gatewayClassName": contender.name, "listeners": [listener]}
    environment = {
        "KUBECONFIG": str(plane.kubeconfig(LEADER)),
        "POD_NAME": LEADER,
        "POD_NAMESPACE": NAMESPACE,
    }
    plane.api.create({**GATEWAY, "spec": spec})
    with running(contender.name, contender.command, plane.folder, environment) as server:
        yield Pod(server, PORT, 0)
    plane.api.delete(GATEWAY)


def _route(number: int, name: str = "", shift: int = 0) -> Object:
    """Return a site's route. With a `shift`, it sets a header and leads to a later site."""
    name = name or f"site-{number}"
    header = {"set": [{"name": "X-Shift", "value": str(shift)}]}
    modifier = {"type": "RequestHeaderModifier", "requestHeaderModifier": header}
    rule = {
        "backendRefs": [{"name": f"site-{number + shift}", "port": 80}],
        "filters": [modifier] if shift else [],
    }
    spec = {
        "parentRefs": [{"name": "main"}],
        "hostnames": [f"{name}.{objects.DOMAIN}"],
        "rules": [{"matches": [{"path": {"value": path}}], **rule} for path in ("/", "/api")],
    }
    return objects.named("HTTPRoute", name, spec=spec)


def _wait_until_attached(plane: ControlPlane, pod: Pod, routes: int) -> None:
    def are_attached() -> bool:
        status = json.loads(plane.api.call("GET", objects.path_of(GATEWAY)))["status"]
        return [it["attachedRoutes"] for it in status.get("listeners", [])] == [routes]

    wait_for(pod.server, f"{routes} routes are attached", are_attached, 0.05)


def _attach(plane: ControlPlane, pod: Pod, routes: int) -> str:
    _wait_until_attached(plane, pod, 0)
    writes = plane.api.status_writes("gateways")
    plane.api.each(plane.api.create, map(_route, range(routes)))
    began = time.monotonic()
    _wait_until_attached(plane, pod, routes)
    seconds = time.monotonic() - began
    return f"{seconds:.1f} | {plane.api.status_writes('gateways') - writes:.0f}"


def _follow(plane: ControlPlane, pod: Pod, sites: int, count: int, shift: int) -> list[str]:
    """Measure a proxy that has just been launched, and return its cells."""
    api, began, count = plane.api, time.monotonic(), min(count, sites - shift)
    added: list[Object] = []
    new, edited, statuses = [], [], set()
    with closing(Visitor(PORT)) as visitor:

        def shows(site: str, number: int) -> bool:
            status, body = visitor.ask(site)
            statuses.add(status)
            return status == HTTPStatus.OK and body in objects.pods(number)

        wait_for(pod.server, "it serves", lambda: bool(visitor.pod_behind(f"site-{sites - 1}")))
        start = time.monotonic() - began
        _wait_until_attached(plane, pod, sites)
        pod.wait_until_quiet()
        deadline = time.monotonic() + CHANGES_SECONDS
        with changes.under_load(pod, count) as load:
            while len(added) < count and time.monotonic() < deadline:
                number = len(added)
                added.append(_route(number, f"added-{number}"))
                api.create(added[-1])
                new.append(changes.delay(pod, partial(shows, f"added-{number}", number)))
                api.patch(_route(number, shift=shift))
                edited.append(changes.delay(pod, partial(shows, f"site-{number}", number + shift)))
    peak = pod.mebibytes("VmHWM")
    api.each(api.delete, added)
    return [
        *(f"{start:.1f}", f"{peak:.1f}", f"{median(new):.1f}, {max(new):.1f}"),
        ", ".join(str(it or "none") for it in sorted(statuses - {HTTPStatus.OK})),
        f"{median(edited):.1f}, {max(edited):.1f}",
        f"{load.failures} of {load.requests:,}",
    ]
