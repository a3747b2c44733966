"""The Helm chart, in both of its shapes."""

import json
import socket
import unittest

import client
from commands import ROOT, eventually, run
from node import HOST, NODE_IP, TIMEOUT, NodeTest, addresses, await_replacement, get, kubectl, pods

QUERY = b"\0\1\1\0\0\1\0\0\0\0\0\0\x0akubernetes\7default\3svc\7cluster\5local\0\0\1\0\1"
# The tests' own DNS server, as a Service.
DNS = f"""
{{apiVersion: v1, kind: Service, metadata: {{name: dns}},
 spec: {{ports: [{{name: dns, port: 53, protocol: UDP}}]}}}}
---
{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice,
 metadata: {{name: dns, labels: {{kubernetes.io/service-name: dns}}}},
 addressType: IPv4, endpoints: [{{addresses: [{NODE_IP}]}}],
 ports: [{{name: dns, port: 53, protocol: UDP}}]}}
"""


def resolves(port: int) -> bool:
    """Tell whether a DNS query to a port of the node is answered."""
    with socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.settimeout(2)
        asker.sendto(QUERY, (NODE_IP, port))
        try:
            return asker.recv(4096).endswith(socket.inet_aton("10.96.0.1"))
        except TimeoutError:
            return False


def upgrade(release: str, **values: object) -> None:
    """Install or upgrade a release, in a namespace of the same name."""
    command = ["helm", "upgrade", "--install", release, str(ROOT / "deploy/chart"), "--values=-"]
    run(*command, f"--namespace={release}", "--create-namespace", given=json.dumps(values))


def install(test: unittest.TestCase, release: str, **values: object) -> None:
    """Install a release for the time of a test."""
    upgrade(release, **values)
    test.addCleanup(kubectl, "delete", "namespace", release, TIMEOUT)
    test.addCleanup(run, "helm", "uninstall", release, f"--namespace={release}")


class Chart(NodeTest):
    """Releases of deploy/chart."""

    def test_daemon_set_with_a_webhook_and_more_ports_is_upgraded_without_a_gap(self) -> None:
        """The webhook keeps its key pair."""
        kubectl("apply", "-f", "-", given=DNS)
        self.addCleanup(kubectl, "delete", "-f", "-", given=DNS)
        values: dict[str, object] = {
            "webhook": {"enabled": True},
            "tcp": {"9000": "default/next:80"},
            "udp": {"5353": "default/dns:53"},
        }
        install(self, "edge", **values)
        self.await_admission()
        self.route_shop()
        urls = (f"https://{HOST}/", f"http://{HOST}:9000/")
        self.await_answer(urls[0], "web")
        self.await_answer(urls[1], "next")
        eventually("UDP is forwarded", lambda: resolves(5353))

        kubectl("rollout", "status", "--namespace=edge", "daemonset/edge-hawsepipe", TIMEOUT)
        old = pods("edge")
        secret = get("--namespace=edge", "secret/edge-hawsepipe-webhook")["data"]
        with client.load(NODE_IP, *urls) as outcomes:
            upgrade("edge", **values, flags={"v": 1})
            await_replacement("edge", "daemonset/edge-hawsepipe", old)
        self.assertEqual(set(outcomes), {"200 web", "200 next"}, outcomes)
        self.assertEqual(get("--namespace=edge", "secret/edge-hawsepipe-webhook")["data"], secret)
        kubectl("annotate", "ingress/shop", "reviewed=yes")
        eventually("UDP is still forwarded", lambda: resolves(5353))

    def test_two_releases_share_a_node_only_on_different_ports(self) -> None:
        """Otherwise each would get half of the other's clients."""
        install(self, "first")
        kubectl("rollout", "status", "--namespace=first", "daemonset/first-hawsepipe", TIMEOUT)
        second = {"name": "second"}
        install(self, "second", ingressClass=second)
        describe = ("describe", "--namespace=second", "pods")
        eventually("it is kept away", lambda: "anti-affinity rules" in kubectl(*describe))

        ports = {"http": 8080, "https": 8444, "health": 10354, "status": 10346}
        upgrade("second", ingressClass=second, ports=ports)
        self.route_shop(class_name="second")
        self.await_answer(f"http://{HOST}:8080/", "web")
        self.assertIn("404", self.fetch(f"http://{HOST}/"))

    def test_external_and_internal_deployments_serve_their_own_classes(self) -> None:
        """One is behind a NodePort Service, and one behind a LoadBalancer."""
        install(
            self,
            "external",
            kind="Deployment",
            service={"type": "NodePort", "nodePorts": {"http": 30080, "tcp-9000": 30900}},
            tcp={"9000": "default/next:80"},
        )
        install(
            self,
            "internal",
            kind="Deployment",
            replicas=1,
            ingressClass={"name": "internal"},
            namespaceSelector="kubernetes.io/metadata.name=default",
            service={"nodePorts": {"http": 30081}},
            shutdownGracePeriod=0,
        )
        status = {"status": {"loadBalancer": {"ingress": [{"ip": "10.200.0.9"}]}}}
        balancer = ("--namespace=internal", "service/internal-hawsepipe", "--subresource=status")
        kubectl("patch", *balancer, "--patch", json.dumps(status))
        self.route_shop()
        self.route("office", "office.example.test/*=next:80", class_name="internal")

        shop = f"http://{HOST}:30080/"
        self.await_answer(f"{shop}cgi-bin/client", client.ADDRESS)
        self.await_answer(f"http://{HOST}:30900/", "next")
        self.await_answer("http://office.example.test:30081/", "next")
        self.assertIn("404", self.fetch("http://office.example.test:30080/"))
        self.assertIn("404", self.fetch(f"http://{HOST}:30081/"))
        eventually("the node is published", lambda: addresses("shop") == [NODE_IP])
        eventually("the balancer is published", lambda: addresses("office") == ["10.200.0.9"])
        budget = ("--namespace=external", "poddisruptionbudget/external-hawsepipe")
        eventually("one pod may go", lambda: get(*budget)["status"]["disruptionsAllowed"] == 1)

        old = pods("external")
        with client.load(NODE_IP, shop) as outcomes:
            kubectl("rollout", "restart", "--namespace=external", "deployment/external-hawsepipe")
            await_replacement("external", "deployment/external-hawsepipe", old)
        self.assertEqual(set(outcomes), {"200 web"}, outcomes)
