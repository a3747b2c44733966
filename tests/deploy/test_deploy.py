"""What can be checked of deploy/ without a cluster."""

import json
import re
import tempfile
import unittest
from pathlib import Path

from chart import CHART, render
from commands import ROOT, VERSION, run

DEPLOY = ROOT / "deploy"
EVERYTHING = {
    "tcp": {"5432": "shop/postgres:5432"},
    "udp": {"53": "kube-system/kube-dns:53"},
    "webhook": {"enabled": True},
    "gateway": {"shared": {"enabled": True}, "service": {"type": "ClusterIP"}},
    "metrics": {"serviceMonitor": True, "alerts": True, "dashboard": True, "labels": {"a": "b"}},
}


def files(folder: Path) -> dict[str, str]:
    """Read a folder."""
    return {file.name: file.read_text() for file in folder.iterdir()}


class Manifests(unittest.TestCase):
    """The plain manifests."""

    maxDiff = None

    def test_are_what_the_chart_gives(self) -> None:
        """If not, run deploy/generate."""
        with tempfile.TemporaryDirectory() as folder:
            run(str(DEPLOY / "generate"), folder)
            self.assertEqual(files(DEPLOY / "manifests"), files(Path(folder)))

    def test_are_all_applied_and_name_this_version(self) -> None:
        """The kustomization adds only the namespace."""
        applied = run("kubectl", "kustomize", str(DEPLOY))
        kinds = re.compile(r"^kind: (\w+)$", re.MULTILINE)
        expected = ["Namespace", *kinds.findall(render())]
        self.assertCountEqual(kinds.findall(applied), expected)
        for objects in applied, render():
            self.assertIn(f"image: localhost/hawsepipe:{VERSION}\n", objects)


class Chart(unittest.TestCase):
    """The Helm chart."""

    def test_passes_lint_in_both_shapes(self) -> None:
        """Every option is on."""
        for kind in "DaemonSet", "Deployment":
            values = json.dumps({"kind": kind, **EVERYTHING})
            run("helm", "lint", "--strict", CHART, "--values=-", given=values)

    def test_refuses_values_that_cannot_work(self) -> None:
        """It names the mistake."""
        with self.assertRaisesRegex(AssertionError, "hostNetwork needs kind: DaemonSet"):
            render(kind="Deployment", hostNetwork=True)
        with self.assertRaisesRegex(AssertionError, "'?replica'? .*not allowed"):
            render(replica=3)

    def test_writes_numbers_and_booleans_as_the_controller_reads_them(self) -> None:
        """Helm would write a million as 1e+06."""
        objects = render(settings={"keep-alive-requests": 10**6, "hsts": False}, flags={"v": 2})
        for line in 'keep-alive-requests: "1000000"', 'hsts: "false"', '- "--v=2"':
            self.assertIn(line, objects)

    def test_keeps_metrics_from_the_internet_on_the_nodes_network(self) -> None:
        """A value widens that."""
        self.assertIn("- --metrics-allow-from=internal\n", render())
        widened = render(metrics={"allowFrom": ["203.0.113.0/24"]})
        self.assertIn("- --metrics-allow-from=internal,203.0.113.0/24\n", widened)

    def test_keeps_a_users_affinity_beside_its_own(self) -> None:
        """Both are in one list."""
        term = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"app": "noisy"}}}
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        objects = render(affinity=affinity)
        for line in "topologyKey: rack", "key: hawsepipe/tcp-443":
            self.assertIn(line, objects)


class Alerts(unittest.TestCase):
    """The alert rules."""

    def test_each_fires_when_it_should_and_not_otherwise(self) -> None:
        """No rule lacks a case."""
        cases = Path(__file__).with_name("alerts.yaml")
        run("promtool", "test", "rules", str(cases))
        rules = (DEPLOY / "chart/monitoring/alerts.yaml").read_text()
        tested = re.findall(r"alertname: (\w+)", cases.read_text())
        self.assertCountEqual(set(tested), re.findall(r"- alert: (\w+)", rules))
