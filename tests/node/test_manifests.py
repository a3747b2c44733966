"""`kubectl apply -k deploy/`: a DaemonSet on the node's network."""

import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import browser
import client
import gateway_api
import monitoring
from commands import ROOT, eventually
from node import (
    ANNOTATION,
    HOST,
    NODE_IP,
    TIMEOUT,
    NodeTest,
    addresses,
    await_replacement,
    furnish,
    kubectl,
    pods,
    ready_pods,
)

OURS = ("--namespace=hawsepipe", "daemonset/hawsepipe")
URLS = (f"http://{HOST}/", f"https://{HOST}/")


def add_argument(argument: str) -> None:
    """Begin a rollout of pods with one more argument."""
    change = {"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": argument}
    kubectl("patch", *OURS, "--type=json", "--patch", json.dumps([change]))


def newcomer(old: list[str]) -> str:
    """Wait for a pod that is not among `old` to have started, and name it."""
    eventually("there is a new pod", lambda: len(pods("hawsepipe")) > len(old))
    (name,) = set(pods("hawsepipe")) - set(old)
    eventually("it has started", lambda: "starting" in log(name))
    return name


def log(pod: str) -> str:
    """Give a pod's own log and its access log."""
    return kubectl("logs", "--namespace=hawsepipe", pod)


class Manifests(NodeTest):
    """The manifests, exactly as they are in the repository."""

    @classmethod
    def setUpClass(cls) -> None:
        """Install them."""
        furnish()
        kubectl("apply", "-k", str(ROOT / "deploy"))
        cls.addClassCleanup(kubectl, "delete", "-k", str(ROOT / "deploy"), TIMEOUT)

    def setUp(self) -> None:
        """Wait until one pod serves the shop."""
        super().setUp()
        kubectl("rollout", "status", *OURS, TIMEOUT)
        eventually("there is one pod", lambda: len(pods("hawsepipe")) == 1)
        self.route_shop()
        self.await_answer(URLS[1], "web")

    def test_ports_80_and_443_keep_the_clients_address(self) -> None:
        """The backend learns who asked."""
        for url in URLS:
            self.assertEqual(self.fetch(f"{url}cgi-bin/client"), client.ADDRESS)

    def test_status_and_events_are_written_with_the_permissions_given(self) -> None:
        """The status has the node's address."""
        eventually("the status is written", lambda: addresses("shop") == [NODE_IP])
        eventually("there is an Event", lambda: "Sync" in kubectl("describe", "ingress/shop"))
        self.assertNotIn("forbidden", log(pods("hawsepipe")[0]).lower())

    def test_canary_goes_from_0_through_25_to_100(self) -> None:
        """Its weight is changed by `kubectl annotate`."""

        def await_share(low: int, high: int) -> None:
            def is_reached() -> bool:
                counts = Counter(self.fetch(f"{URLS[0]}?[1-400]").split())
                self.assertEqual(counts["web"] + counts["next"], 400, counts)
                return low <= counts["next"] <= high

            eventually(f"the canary gets {low} to {high} of 400", is_reached)

        canary = ("canary=true", "canary-weight=0", "canary-by-header=X-Canary")
        self.route("canary", f"{HOST}/*=next:80", *canary)
        eventually("it is known", lambda: self.fetch(URLS[0], "-HX-Canary: always") == "next")
        await_share(0, 0)
        for weight, low, high in [(25, 70, 130), (100, 400, 400)]:
            annotation = f"{ANNOTATION}canary-weight={weight}"
            kubectl("annotate", "--overwrite", "ingress/canary", annotation)
            await_share(low, high)

    def test_rolling_update_of_the_application_fails_no_request(self) -> None:
        """Both of its versions answer, and nothing else does."""
        old = [pod for pod in pods("default") if pod.startswith("web-")]
        self.addCleanup(self.restore_application)
        with client.load(NODE_IP, *URLS) as outcomes:
            kubectl("set", "env", "deployment/web", "ANSWER=newer")
            await_replacement("default", "deployment/web", old)
        self.assertEqual(set(outcomes), {"200 web", "200 newer"}, outcomes)

    def restore_application(self) -> None:
        """Bring back the version that the other tests expect."""
        old = [pod for pod in pods("default") if pod.startswith("web-")]
        kubectl("set", "env", "deployment/web", "ANSWER=web")
        await_replacement("default", "deployment/web", old)

    def test_rollout_restart_fails_no_connection(self) -> None:
        """A balancer's health check passes throughout, too."""
        with client.load(NODE_IP, *URLS, f"http://{HOST}:10254/healthz") as outcomes:
            for _ in range(2):
                old = pods("hawsepipe")
                kubectl("rollout", "restart", *OURS)
                await_replacement("hawsepipe", OURS[1], old)
        self.assertEqual(set(outcomes), {"200 web", "200 ok"}, outcomes)

    def test_rollout_that_is_undone_midway_fails_no_connection(self) -> None:
        """Here it is the newer pod that leaves."""
        old = pods("hawsepipe")
        kubectl("patch", *OURS, "--patch", '{"spec": {"minReadySeconds": 3600}}')
        self.addCleanup(kubectl, "patch", *OURS, "--patch", '{"spec": {"minReadySeconds": 5}}')
        with client.load(NODE_IP, *URLS) as outcomes:
            kubectl("rollout", "restart", *OURS)
            new = newcomer(old)
            eventually("the new pod serves", lambda: "GET /" in log(new))
            kubectl("delete", "--namespace=hawsepipe", f"pod/{new}", "--wait=false")
            kubectl("rollout", "undo", *OURS)
            eventually("only the old pod is left", lambda: pods("hawsepipe") == old)
        self.assertEqual(set(outcomes), {"200 web"}, outcomes)

    def test_pod_without_the_api_server_is_live_but_not_ready_and_gets_no_traffic(self) -> None:
        """Its probes are not answered by the pod beside it."""
        old = pods("hawsepipe")
        with client.load(NODE_IP, *URLS) as outcomes:
            add_argument("--apiserver-host=https://127.0.0.1:1")
            self.addCleanup(kubectl, "rollout", "undo", *OURS)
            new = newcomer(old)
            describe = ("describe", "--namespace=hawsepipe", f"pod/{new}")
            failure = "Readiness probe failed: waiting for the first configuration"
            eventually("its probe fails", lambda: failure in kubectl(*describe))
            kubectl("exec", OURS[0], new, "--", "/health-probe", "live", "/tmp/health")
            self.assertEqual(ready_pods("hawsepipe"), old)
        self.assertEqual(set(outcomes), {"200 web"}, outcomes)

    def test_names_resolve_by_the_clusters_dns(self) -> None:
        """The API server's goes through the C library, and an ExternalName does not."""
        old = pods("hawsepipe")
        add_argument("--apiserver-host=https://kubernetes.default.svc")
        await_replacement("hawsepipe", OURS[1], old)

        target = "--external-name=next.default.svc.cluster.local"
        kubectl("create", "service", "externalname", "elsewhere", target)
        self.addCleanup(kubectl, "delete", "service/elsewhere")
        self.route("elsewhere", "elsewhere.example.test/*=elsewhere:80")
        self.await_answer("http://elsewhere.example.test/", "next")

    def test_status_page_works_through_port_forward(self) -> None:
        """It shows the pod and a fault, explains a request, and notices the end of the tunnel."""
        self.route("typo", "typo.example.test/*=wbe:80")
        with tempfile.NamedTemporaryFile("w+") as output:
            command = ["kubectl", "port-forward", "--address=127.0.0.1", *OURS, ":10246"]
            tunnel = subprocess.Popen(command, stdout=output)
            self.addCleanup(tunnel.wait)
            self.addCleanup(tunnel.kill)
            printed = Path(output.name).read_text
            eventually("the tunnel is open", lambda: " -> 10246" in printed())
            port = printed().split(" -> ")[0].rpartition(":")[2]

        with browser.opened(f"http://localhost:{port}/?url={URLS[1]}") as page:
            page.wait_for("#process", f"hawsepipe/{pods('hawsepipe')[0]}")
            page.wait_for("#routes", "default/wbe:80 no endpoints the Service does not exist")
            page.wait_for("#certificates", "default/shop")
            page.wait_for("#explanation", "Outcome forwarded")
            self.fetch("http://typo.example.test/")
            page.wait_for("#own-responses", "no-endpoints")
            page.wait_for("#state", "Live")
            tunnel.kill()
            page.wait_for("#stale", "the port-forward has ended")

    def test_large_body_is_buffered_although_the_root_is_read_only(self) -> None:
        """It goes to /tmp."""
        with tempfile.NamedTemporaryFile() as body:
            body.truncate(1_000_000)
            size = self.fetch(f"{URLS[0]}cgi-bin/size", "--data-binary", f"@{body.name}")
        self.assertEqual(size, "1000000")

    def test_every_query_of_the_dashboard_and_the_alerts_finds_series(self) -> None:
        """That includes the series that only a cluster has."""
        self.route("canary", f"{HOST}/*=next:80", "canary=true", "canary-weight=50")
        self.route("orphan", "orphan.example.test/*=missing:80")
        self.route("closed", "closed.example.test/*=web:80", "auth-type=basic", "auth-secret=none")
        gateway_api.install(self)
        gateway_api.route("astray", ["missing", "vacant"])
        kubectl("create", "service", "clusterip", "vacant", "--tcp=80")
        self.addCleanup(kubectl, "delete", "service/vacant")
        urls = (URLS[0], "http://orphan.example.test/")
        self.maxDiff = None
        with monitoring.prometheus(f"{NODE_IP}:10254") as server, client.load(NODE_IP, *urls):
            self.assertEqual(monitoring.fruitless(server, monitoring.queries(server)), [])
