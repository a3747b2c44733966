"""The objects of the made-up cluster."""

import base64
import os
from collections.abc import Iterator
from typing import Any

Object = dict[str, Any]

NAMESPACE = "bench"
DOMAIN = "example.test"
POD_PORT = 8080
UNRELATED_BYTES = 200_000
VERSIONS = {
    "Ingress": "networking.k8s.io/v1",
    "IngressClass": "networking.k8s.io/v1",
    "EndpointSlice": "discovery.k8s.io/v1",
    **dict.fromkeys(("GatewayClass", "Gateway", "HTTPRoute"), "gateway.networking.k8s.io/v1"),
}


def named(kind: str, name: str, **fields: object) -> Object:
    """Return an object, in the benchmark's namespace if it needs one."""
    metadata = {"name": name}
    if kind not in ("GatewayClass", "IngressClass", "Namespace"):
        metadata["namespace"] = NAMESPACE
    return {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **fields}


def path_of(item: Object) -> str:
    """Return where the API server has an object."""
    version, kind, metadata = item["apiVersion"], item["kind"].lower(), item["metadata"]
    root = "apis" if "/" in version else "api"
    scope = f"/namespaces/{NAMESPACE}" if "namespace" in metadata else ""
    plural = f"{kind}es" if kind.endswith("s") else f"{kind}s"
    return f"/{root}/{version}{scope}/{plural}/{metadata['name']}"


def foundation() -> list[Object]:
    """Return what the controller itself needs."""
    return [
        named("Namespace", NAMESPACE),
        named("IngressClass", "nginx", spec={"controller": "k8s.io/ingress-nginx"}),
        named("ConfigMap", "settings", data={"ssl-redirect": "false"}),
    ]


def ingress(name: str, service: str) -> Object:
    """Return an Ingress with two paths, for the host of its name."""
    backend = {"service": {"name": service, "port": {"number": 80}}}
    paths = [{"path": path, "pathType": "Prefix", "backend": backend} for path in ("/", "/api")]
    rule = {"host": f"{name}.{DOMAIN}", "http": {"paths": paths}}
    return named("Ingress", name, spec={"ingressClassName": "nginx", "rules": [rule]})


def pods(number: int, generation: int = 0) -> list[str]:
    """Return three addresses, which differ from those of the site's other generations."""
    return [f"10.244.{1 + generation * 3 + pod}.{1 + number % 250}" for pod in range(3)]


def endpoint_slice(number: int, generation: int = 0) -> Object:
    """Return the EndpointSlice of a site."""
    name = f"site-{number}"
    endpoints = [
        {"addresses": [pod], "conditions": {"ready": True}} for pod in pods(number, generation)
    ]
    ports = [{"name": "http", "port": POD_PORT}]
    item = named("EndpointSlice", name, addressType="IPv4", ports=ports, endpoints=endpoints)
    item["metadata"]["labels"] = {"kubernetes.io/service-name": name}
    return item


def sites(numbers: range) -> Iterator[Object]:
    """Yield an Ingress, a Service and an EndpointSlice for each site."""
    for number in numbers:
        name = f"site-{number}"
        port = {"name": "http", "port": 80, "targetPort": POD_PORT}
        yield ingress(name, name)
        yield named("Service", name, spec={"ports": [port]})
        yield endpoint_slice(number)


def tls_secret(number: int, certificate: bytes, key: bytes) -> Object:
    """Return the TLS Secret of a site."""
    data = {"tls.crt": _encoded(certificate), "tls.key": _encoded(key)}
    return named("Secret", f"site-{number}", type="kubernetes.io/tls", data=data)


def tls_patch(number: int) -> Object:
    """Return the patch that makes a site use its Secret."""
    name = f"site-{number}"
    return named(
        "Ingress", name, spec={"tls": [{"hosts": [f"{name}.{DOMAIN}"], "secretName": name}]}
    )


def unrelated(megabytes: int) -> Iterator[Object]:
    """Yield Secrets and ConfigMaps that nothing names, under a key that could be used."""
    for number in range(megabytes * 10**6 // UNRELATED_BYTES // 2):
        name, text = f"unrelated-{number}", os.urandom(UNRELATED_BYTES // 2).hex()
        yield named("Secret", name, data={"ca.crt": _encoded(text.encode())})
        yield named("ConfigMap", name, data={"ca.crt": text})


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
