"""Building and configuring hawsepipe."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..processes import run_build
from ..workloads import HOST, LOOPBACK, ROUTE_PREFIX
from .settings import ALLOWED_RANGES, CANARY_PERCENT, KEEP_ALIVE_REQUESTS, RATE_LIMIT, Setup

REPOSITORY = Path(__file__).resolve().parents[3]
CANARY_PORT = 81


@dataclass(frozen=True)
class Variation:
    """How a hawsepipe differs from the one that is compared."""

    settings: Mapping[str, str] = field(default_factory=dict)
    flags: Sequence[str] = ()
    other_hosts: int = 0
    # The host has an HTTPRoute in place of its Ingress.
    has_gateway: bool = False


OBSERVED = Variation({"disable-access-log": "false"}, ["--enable-metrics"])


def build() -> Path:
    """Build the binary as the image has it, and return its path."""
    environment = {"RUSTFLAGS": "-Ctarget-feature=+crt-static"}
    return Path(run_build([str(REPOSITORY / "pgo" / "build")], REPOSITORY, environment).strip())


def configure(binary: Path, setup: Setup, variation: Variation | None = None) -> list[str]:
    """Write the proxy's manifests, and return the command that runs it."""
    variation = variation or (OBSERVED if setup.realistic else Variation())
    # The folder is watched for changes, so it holds nothing else.
    manifests = setup.folder / "manifests"
    manifests.mkdir()
    routing = _gateway(setup) if variation.has_gateway else [_ingress("bench", HOST)]
    for manifest in (*routing, *_manifests(setup, variation.settings)):
        (manifests / f"{manifest['kind']}.json").write_text(json.dumps(manifest, indent=2))
    others = [_ingress(f"site-{n}", f"site-{n}.localhost") for n in range(variation.other_hosts)]
    if setup.realistic:
        others += _realistic_route()
    (manifests / "others.yaml").write_text("\n---\n".join(map(json.dumps, others)))
    return [
        str(binary),
        *("--manifests", str(manifests)),
        "--configmap=default/settings",
        f"--http-port={setup.http_port}",
        f"--https-port={setup.https_port}",
        f"--healthz-port={setup.health_port}",
        f"--healthz-host={LOOPBACK}",
        "--status-port=0",
        "--post-shutdown-grace-period=0",
        *variation.flags,
    ]


def _realistic_route() -> list[dict[str, object]]:
    path = f"{ROUTE_PREFIX}(/|$)(.*)"
    guarded = {
        "rewrite-target": "/$2",
        "whitelist-source-range": ",".join(ALLOWED_RANGES),
        "limit-rps": str(RATE_LIMIT),
    }
    canary = {"canary": "true", "canary-weight": str(CANARY_PERCENT)}
    return [
        _ingress("route", HOST, path, annotations=guarded),
        _ingress("canary", HOST, path, port=CANARY_PORT, annotations=canary),
    ]


def _gateway(setup: Setup) -> list[dict[str, object]]:
    listener = {"name": "http", "protocol": "HTTP", "port": setup.http_port}
    rule = {"backendRefs": [{"name": "bench", "port": 80}]}
    specs = {
        "Gateway": {"gatewayClassName": "hawsepipe", "listeners": [listener]},
        "HTTPRoute": {"parentRefs": [{"name": "bench"}], "hostnames": [HOST], "rules": [rule]},
    }
    common = {"apiVersion": "gateway.networking.k8s.io/v1", "metadata": {"name": "bench"}}
    return [{**common, "kind": kind, "spec": spec} for kind, spec in specs.items()]


def _ingress(
    name: str,
    host: str,
    pattern: str = "",
    port: int = 80,
    annotations: Mapping[str, str] | None = None,
) -> dict[str, object]:
    backend = {"service": {"name": "bench", "port": {"number": port}}}
    kind = "ImplementationSpecific" if pattern else "Prefix"
    path = {"path": pattern or "/", "pathType": kind, "backend": backend}
    prefixed = {f"nginx.ingress.kubernetes.io/{key}": it for key, it in (annotations or {}).items()}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"namespace": "default", "name": name, "annotations": prefixed},
        "spec": {
            "ingressClassName": "nginx",
            "tls": [{"hosts": [host], "secretName": "bench"}] if host == HOST else [],
            "rules": [{"host": host, "http": {"paths": [path]}}],
        },
    }


def _manifests(setup: Setup, settings: Mapping[str, str]) -> list[dict[str, object]]:
    metadata = {"namespace": "default", "name": "bench"}
    ports = {"http": 80, "canary": CANARY_PORT}
    return [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {**metadata, "name": "settings"},
            "data": {
                "bind-address": LOOPBACK,
                "worker-processes": "1",
                "disable-access-log": "true",
                "ssl-redirect": "false",
                "keep-alive-requests": str(KEEP_ALIVE_REQUESTS),
                "upstream-keepalive-requests": str(KEEP_ALIVE_REQUESTS),
                **({"use-http3": "true"} if setup.http3 else {}),
                **settings,
            },
        },
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {"ports": [{"name": name, "port": port} for name, port in ports.items()]},
        },
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {**metadata, "labels": {"kubernetes.io/service-name": "bench"}},
            "addressType": "IPv4",
            "ports": [{"name": name, "port": setup.backend_port} for name in ports],
            "endpoints": [{"addresses": [LOOPBACK], "conditions": {"ready": True}}],
        },
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata,
            "type": "kubernetes.io/tls",
            "stringData": {
                "tls.crt": setup.identity.certificate.read_text(),
                "tls.key": setup.identity.key.read_text(),
            },
        },
    ]
