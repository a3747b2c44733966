"""The cluster of one node, and an application on it."""

import functools
import json
import os
import tempfile
import unittest
from pathlib import Path
from typing import Any

import client
import cluster_dns
from commands import eventually, run

NODE_IP = os.environ["NODE_IP"]
HERE = Path(__file__).parent
HOST = "shop.example.test"
ANNOTATION = "nginx.ingress.kubernetes.io/"
TIMEOUT = "--timeout=180s"


def kubectl(*arguments: str, given: str | None = None) -> str:
    """Run kubectl, and return what it prints."""
    return run("kubectl", *arguments, given=given)


def get(*arguments: str) -> dict[str, Any]:
    """Read an object, or a list of them."""
    found: dict[str, Any] = json.loads(kubectl("get", "--output=json", *arguments))
    return found


def pods(namespace: str) -> list[str]:
    """Name the pods of a namespace, those that are being stopped included."""
    return [pod["metadata"]["name"] for pod in get("pods", "-n", namespace)["items"]]


def ready_pods(namespace: str) -> list[str]:
    """Name those that are ready."""
    return [
        pod["metadata"]["name"]
        for pod in get("pods", "-n", namespace)["items"]
        if any(container["ready"] for container in pod["status"].get("containerStatuses", []))
    ]


def await_replacement(namespace: str, workload: str, old: list[str]) -> None:
    """Wait until a rollout is over and the pods in `old` are gone."""
    try:
        kubectl("rollout", "status", "-n", namespace, workload, TIMEOUT)
    except AssertionError as error:
        error.add_note(kubectl("describe", "-n", namespace, "pods"))
        raise
    eventually(f"{old} are gone", lambda: not set(old) & set(pods(namespace)))


def addresses(ingress: str) -> list[str]:
    """Give the addresses in the status of an Ingress."""
    status = get("ingress", ingress)["status"]["loadBalancer"]
    return [entry["ip"] for entry in status.get("ingress", [])]


def key_pair(name: str) -> tuple[Path, Path]:
    """Make a self-signed certificate for a host name, and give its file and its key's."""
    folder = Path(tempfile.mkdtemp(dir="/run"))
    certificate, key = folder / "cert", folder / "key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-out", str(certificate), "-keyout", str(key)]
    run(*request.split(), "-addext", f"subjectAltName=DNS:{name}", *files)
    return certificate, key


@functools.cache
def furnish() -> Path:
    """Set up what all tests share, and give the file of the application's certificate."""
    run("load-image", os.environ["HAWSEPIPE_IMAGE"])
    client.create(NODE_IP)
    cluster_dns.serve(NODE_IP)
    certificate, key = key_pair(HOST)
    kubectl("create", "secret", "tls", "shop", f"--cert={certificate}", f"--key={key}")
    kubectl("apply", "-f", str(HERE / "application.yaml"))
    kubectl("wait", "--for=condition=Available", "deployments", "--all", TIMEOUT)
    cluster_dns.NAMES["kubernetes.default.svc.cluster.local"] = "10.96.0.1"
    cluster_dns.NAMES["next.default.svc.cluster.local"] = get("service/next")["spec"]["clusterIP"]
    return certificate


class NodeTest(unittest.TestCase):
    """A test that begins with the Services `web` and `next`, and with no Ingress."""

    def setUp(self) -> None:
        """Start the application, unless it runs already."""
        self.certificate = furnish()
        self.addCleanup(kubectl, "delete", "ingresses", "--all")

    def route(self, name: str, rule: str, *annotations: str, class_name: str = "nginx") -> None:
        """Create an Ingress, from a rule as `kubectl create ingress` takes it."""
        options = [f"--annotation={ANNOTATION}{annotation}" for annotation in annotations]
        kubectl("create", "ingress", name, f"--class={class_name}", f"--rule={rule}", *options)

    def route_shop(self, class_name: str = "nginx") -> None:
        """Send the usual host to `web`, with and without TLS."""
        rule = f"{HOST}/*=web:80,tls=shop"
        self.route("shop", rule, "ssl-redirect=false", class_name=class_name)

    def fetch(self, url: str, *options: str) -> str:
        """Give the body that the client gets from the node, or else the error."""
        return client.fetch(NODE_IP, url, "--cacert", str(self.certificate), *options)

    def await_answer(self, url: str, body: str) -> None:
        """Wait until a URL is answered with a body."""
        eventually(f"{url} answers {body}", lambda: self.fetch(url) == body)

    def await_admission(self) -> None:
        """Wait until the API server reaches the webhook, and check that its refusals count."""
        command = f"kubectl create ingress trial --class=nginx --dry-run=server --rule={HOST}"
        eventually("an Ingress is admitted", lambda: bool(run(*f"{command}/=web:80".split())))
        with self.assertRaisesRegex(AssertionError, "denied the request"):
            run(*f"{command}/etc/passwd=web:80".split())
