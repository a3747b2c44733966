"""Building and configuring hawsepipe."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path

from . import BenchmarkError
from .processes import locate
from .settings import KEEP_ALIVE_REQUESTS, Setup
from .workloads import HOST, LOOPBACK

REPOSITORY = Path(__file__).resolve().parents[2]


def build() -> Path:
    """Build the release binary, and return its path."""
    arguments = ["--release", "--bin=hawsepipe", "--message-format=json-render-diagnostics"]
    cargo = subprocess.run(
        [locate("cargo"), "build", *arguments], cwd=REPOSITORY, stdout=subprocess.PIPE, check=False
    )
    if cargo.returncode == 0:
        for line in cargo.stdout.splitlines():
            if executable := json.loads(line).get("executable"):
                return Path(executable)
    raise BenchmarkError("cargo did not build hawsepipe")


def configure(binary: Path, setup: Setup, settings: Mapping[str, str] | None = None) -> list[str]:
    """Write the proxy's manifests, and return the command that runs it."""
    # The folder is watched for changes, so it holds nothing else.
    manifests = setup.folder / "manifests"
    manifests.mkdir()
    for manifest in _manifests(setup, settings or {}):
        (manifests / f"{manifest['kind']}.json").write_text(json.dumps(manifest, indent=2))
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
    ]


def _manifests(setup: Setup, settings: Mapping[str, str]) -> list[dict[str, object]]:
    metadata = {"namespace": "default", "name": "bench"}
    backend = {"service": {"name": "bench", "port": {"number": 80}}}
    path = {"path": "/", "pathType": "Prefix", "backend": backend}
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
                **settings,
            },
        },
        {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "Ingress",
            "metadata": metadata,
            "spec": {
                "ingressClassName": "nginx",
                "tls": [{"hosts": [HOST], "secretName": "bench"}],
                "rules": [{"host": HOST, "http": {"paths": [path]}}],
            },
        },
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {"ports": [{"name": "http", "port": 80, "targetPort": setup.backend_port}]},
        },
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {**metadata, "labels": {"kubernetes.io/service-name": "bench"}},
            "addressType": "IPv4",
            "ports": [{"name": "http", "port": setup.backend_port, "protocol": "TCP"}],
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
