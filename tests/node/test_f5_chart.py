"""The image in the place of F5's, in a pod that is otherwise the same."""

import json
import string
import tempfile

import client
from commands import VERSION, eventually, run
from node import HERE, HOST, NODE_IP, TIMEOUT, NodeTest, await_replacement, get, kubectl, pods

NAMESPACE = "nginx-ingress"
THEIRS = f"--namespace={NAMESPACE}"
DEPLOYMENT = "deployment/nginx-ingress-controller"
URLS = (f"http://{HOST}:30080/", f"https://{HOST}:30443/")
SERVER = {
    "apiVersion": "k8s.nginx.org/v1",
    "kind": "VirtualServer",
    "metadata": {"name": "shop"},
    "spec": {
        "host": HOST,
        "tls": {"secret": "shop"},
        "upstreams": [{"name": "web", "service": "web", "port": 80}],
        "routes": [{"path": "/", "action": {"pass": "web"}}],
    },
}


class F5Chart(NodeTest):
    """The objects that F5's chart makes."""

    def test_pod_serves_a_virtual_server_and_a_rolling_update_loses_no_request(self) -> None:
        """Its init container succeeds, and a large body needs no /tmp."""
        template = string.Template((HERE / "f5-chart.yaml").read_text())
        objects = template.safe_substitute(image=f"localhost/hawsepipe:{VERSION}")
        kubectl("create", "namespace", NAMESPACE)
        self.addCleanup(kubectl, "delete", "namespace", NAMESPACE, TIMEOUT)
        kubectl("apply", "-f", "-", given=objects)
        self.addCleanup(kubectl, "delete", "-f", "-", given=objects)
        await_replacement(NAMESPACE, DEPLOYMENT, [])
        kubectl("apply", "-f", "-", given=json.dumps(SERVER))
        for url in URLS:
            self.await_answer(url, "web")
        eventually(
            "the VirtualServer is valid",
            lambda: get("virtualserver/shop").get("status", {}).get("state") == "Valid",
        )
        with tempfile.NamedTemporaryFile() as body:
            body.truncate(5_000_000)
            size = self.fetch(f"{URLS[0]}cgi-bin/size", "--data-binary", f"@{body.name}")
        self.assertEqual(size, "5000000")

        old = pods(NAMESPACE)
        self.assertNotRegex(kubectl("logs", THEIRS, old[0]), "WARN|ERROR")
        address = get(THEIRS, f"pod/{old[0]}")["status"]["podIP"]
        page = run("curl", "--silent", "--max-time", "10", f"http://{address}:9113/metrics")
        self.assertIn('virtualserver_resources_total{class="nginx"} 1', page)
        with client.load(NODE_IP, *URLS) as outcomes:
            kubectl("rollout", "restart", THEIRS, DEPLOYMENT)
            await_replacement(NAMESPACE, DEPLOYMENT, old)
        self.assertEqual(list(outcomes), ["200 web"])
        lease = "lease/nginx-ingress-leader"
        eventually(
            "the new pod leads",
            lambda: [get(THEIRS, lease)["spec"].get("holderIdentity")] == pods(NAMESPACE),
        )
