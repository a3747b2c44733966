"""As much of Gateway API as one route needs. The definitions check no field."""

import json
import unittest

from node import TIMEOUT, kubectl

GROUP = "gateway.networking.k8s.io"
PLURALS = {"GatewayClass": "gatewayclasses", "Gateway": "gateways", "HTTPRoute": "httproutes"}


def install(test: unittest.TestCase) -> None:
    """Add the definitions, a class and a Gateway, for the time of a test."""
    for kind, plural in PLURALS.items():
        kubectl("apply", "-f", "-", given=_definition(kind, plural))
        test.addCleanup(kubectl, "delete", f"crd/{plural}.{GROUP}", TIMEOUT)
        kubectl("wait", "--for=condition=Established", f"crd/{plural}.{GROUP}", TIMEOUT)
    _create("GatewayClass", "hawsepipe", controllerName="hawsepipe.io/gateway")
    listener = {"name": "http", "protocol": "HTTP", "port": 80}
    _create("Gateway", "main", gatewayClassName="hawsepipe", listeners=[listener])


def route(name: str, services: list[str]) -> None:
    """Create an HTTPRoute for the host of its name, with a path for each Service."""
    rules = [
        {"matches": [{"path": {"value": f"/{it}"}}], "backendRefs": [{"name": it, "port": 80}]}
        for it in services
    ]
    hosts = [f"{name}.example.test"]
    _create("HTTPRoute", name, parentRefs=[{"name": "main"}], hostnames=hosts, rules=rules)


def _create(kind: str, name: str, **spec: object) -> None:
    item = {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    kubectl("create", "-f", "-", given=json.dumps(item))


def _definition(kind: str, plural: str) -> str:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    metadata = {
        "name": f"{plural}.{GROUP}",
        # The API server demands it for a group under k8s.io.
        "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
    }
    spec = {
        "group": GROUP,
        "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{**version, "subresources": {"status": {}}}],
    }
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return json.dumps({**head, "metadata": metadata, "spec": spec})
