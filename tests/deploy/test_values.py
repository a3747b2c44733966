"""What the chart's optional values do to its objects."""

import json
import unittest
from typing import Any

from chart import CHART, objects, render
from commands import VERSION, run

LABELS = {"app.kubernetes.io/name": "hawsepipe", "app.kubernetes.io/instance": "web"}


def workload(kind: str = "DaemonSet", **values: object) -> Any:  # noqa: ANN401
    """Give the spec of the DaemonSet or the Deployment."""
    return objects(kind=kind, **values)[kind]["spec"]


def notes(**values: object) -> str:
    """Give what Helm prints after an installation."""
    command = ("helm", "install", "web", CHART, "--namespace=edge", "--dry-run=client")
    return run(*command, "--values=-", given=json.dumps(values)).partition("\nNOTES:\n")[2]


class Pod(unittest.TestCase):
    """The pod's template."""

    def test_gains_extras_after_its_own_entries(self) -> None:
        """The first container stays hawsepipe, which `kubectl logs` and `exec` then pick."""
        variable = {"name": "SSL_CERT_FILE", "value": "/trust/ca.crt"}
        mount = {"name": "trust", "mountPath": "/trust"}
        volume = {"name": "trust", "configMap": {"name": "trust"}}
        sidecar, init = ({"name": name, "image": "tool"} for name in ("sidecar", "init"))
        expected = workload(webhook={"enabled": True})["template"]["spec"]
        expected["containers"][0]["env"].append(variable)
        expected["containers"][0]["volumeMounts"].append(mount)
        expected["containers"].append(sidecar)
        expected["volumes"].append(volume)
        expected["initContainers"] = [init]
        extended = workload(
            webhook={"enabled": True},
            extraEnvs=[variable],
            extraVolumeMounts=[mount],
            extraVolumes=[volume],
            extraContainers=[sidecar],
            extraInitContainers=[init],
        )
        self.assertEqual(extended["template"]["spec"], expected)

    def test_image_is_pinned_by_a_digest(self) -> None:
        """The tag stays, for people to read."""
        digest = "sha256:" + "ab" * 32
        container = workload(image={"digest": digest})["template"]["spec"]["containers"][0]
        self.assertEqual(container["image"], f"localhost/hawsepipe:{VERSION}@{digest}")

    def test_spread_constraints_replace_the_default_and_select_the_release(self) -> None:
        """One with a selector of its own keeps exactly that."""
        zones = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        racks = zones | {"topologyKey": "rack", "labelSelector": {"matchLabels": {"a": "b"}}}
        pod = workload("Deployment", topologySpreadConstraints=[zones, racks])["template"]["spec"]
        expected = [zones | {"labelSelector": {"matchLabels": LABELS}}, racks]
        self.assertEqual(pod["topologySpreadConstraints"], expected)


class Workload(unittest.TestCase):
    """How pods are replaced and counted."""

    def test_update_strategy_replaces_the_default_whole(self) -> None:
        """A leftover rollingUpdate would make the API server refuse Recreate."""
        spec = workload("Deployment", updateStrategy={"type": "Recreate"}, minReadySeconds=0)
        self.assertEqual((spec["strategy"], spec["minReadySeconds"]), ({"type": "Recreate"}, 0))
        one_by_one = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        self.assertEqual(workload(updateStrategy=one_by_one)["updateStrategy"], one_by_one)

    def test_autoscaler_owns_the_number_of_replicas(self) -> None:
        """Otherwise each upgrade would reset it."""
        custom = {"type": "Pods", "pods": {"metric": {"name": "requests"}}}
        behavior = {"scaleDown": {"stabilizationWindowSeconds": 600}}
        scaling = {"enabled": True, "maxReplicas": 4, "metrics": [custom], "behavior": behavior}
        made = objects(kind="Deployment", autoscaling=scaling)
        self.assertNotIn("replicas", made["Deployment"]["spec"])
        cpu = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}}
        name = made["Deployment"]["metadata"]["name"]
        expected = {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
            "minReplicas": 2,
            "maxReplicas": 4,
            "metrics": [{"type": "Resource", "resource": cpu}, custom],
            "behavior": behavior,
        }
        self.assertEqual(made["HorizontalPodAutoscaler"]["spec"], expected)

    def test_autoscaler_can_follow_memory_alone(self) -> None:
        """Null turns the CPU target off."""
        targets = {"targetCPUUtilizationPercentage": None, "targetMemoryUtilizationPercentage": 70}
        made = objects(kind="Deployment", autoscaling={"enabled": True, **targets})
        [metric] = made["HorizontalPodAutoscaler"]["spec"]["metrics"]
        self.assertEqual(metric["resource"]["name"], "memory")
        self.assertEqual(metric["resource"]["target"]["averageUtilization"], 70)


class ServiceAccount(unittest.TestCase):
    """The pods' identity."""

    def assert_used(self, made: dict[str, Any], name: str) -> None:
        """Check that the pod runs as this account, and that both roles are bound to it."""
        self.assertEqual(made["DaemonSet"]["spec"]["template"]["spec"]["serviceAccountName"], name)
        for binding in "RoleBinding", "ClusterRoleBinding":
            self.assertEqual([subject["name"] for subject in made[binding]["subjects"]], [name])

    def test_takes_a_name_and_annotations(self) -> None:
        """A cloud's workload identity needs both."""
        account = {"name": "edge", "annotations": {"example.com/role": "ingress"}}
        made = objects(serviceAccount=account)
        self.assertEqual({key: made["ServiceAccount"]["metadata"][key] for key in account}, account)
        self.assert_used(made, "edge")

    def test_may_exist_already(self) -> None:
        """It still gets the roles."""
        made = objects(serviceAccount={"create": False, "name": "edge"})
        self.assertNotIn("ServiceAccount", made)
        self.assert_used(made, "edge")


class NetworkPolicy(unittest.TestCase):
    """Who may reach the pods."""

    def test_opens_traffic_ports_to_all_and_the_health_port_to_the_cluster(self) -> None:
        """It leaves egress alone."""
        policy = objects(
            kind="Deployment",
            networkPolicy={"enabled": True},
            webhook={"enabled": True},
            tcp={"5432": "shop/db:5432"},
            udp={"53": "shop/dns:53"},
        )["NetworkPolicy"]["spec"]
        traffic = [(80, "TCP"), (443, "TCP"), (8443, "TCP"), (5432, "TCP"), (53, "UDP")]
        expected = {
            "podSelector": {"matchLabels": LABELS},
            "policyTypes": ["Ingress"],
            "ingress": [
                {"ports": [{"port": port, "protocol": protocol} for port, protocol in traffic]},
                {
                    "ports": [{"port": 10254, "protocol": "TCP"}],
                    "from": [{"namespaceSelector": {}}],
                },
            ],
        }
        self.assertEqual(policy, expected)

    def test_takes_peers_and_rules(self) -> None:
        """Egress rules turn that policy type on."""
        peers = [{"ipBlock": {"cidr": "10.0.0.0/8"}}]
        extra, egress = {"ports": [{"port": 2443}]}, [{"to": peers}]
        values = {"enabled": True, "healthFrom": peers, "extraIngress": [extra], "egress": egress}
        policy = objects(hostNetwork=False, networkPolicy=values)["NetworkPolicy"]["spec"]
        self.assertEqual(policy["ingress"][1]["from"], peers)
        self.assertEqual(policy["ingress"][2:], [extra])
        self.assertEqual((policy["policyTypes"], policy["egress"]), (["Ingress", "Egress"], egress))


class Values(unittest.TestCase):
    """Values that are wrong or absent."""

    def test_mistakes_are_named(self) -> None:
        """None of these could work in a cluster."""
        inverted = {"enabled": True, "minReplicas": 11}
        mistakes: dict[str, dict[str, object]] = {
            "autoscaling needs kind: Deployment": {"autoscaling": {"enabled": True}},
            "minReplicas is above": {"kind": "Deployment", "autoscaling": inverted},
            "networkPolicy needs kind: Deployment": {"networkPolicy": {"enabled": True}},
            "needs serviceAccount.name": {"serviceAccount": {"create": False}},
            "digest.*does not match": {"image": {"digest": "0123"}},
            "extraEnvs.*name": {"extraEnvs": [{"value": "1"}]},
        }
        for message, values in mistakes.items():
            with self.subTest(message), self.assertRaisesRegex(AssertionError, message):
                render("--namespace=edge", **values)

    def test_those_that_an_older_release_lacks_act_as_their_defaults(self) -> None:
        """`helm upgrade --reuse-values` leaves them out, as a null does here."""
        names = ["autoscaling", "updateStrategy", "minReadySeconds", "serviceAccount"]
        names += ["networkPolicy", "topologySpreadConstraints", "extraEnvs", "extraVolumeMounts"]
        names += ["extraVolumes", "extraContainers", "extraInitContainers", "gateway"]
        absent = [f"--set={name}=null" for name in (*names, "image.digest")]
        for kind in "DaemonSet", "Deployment":
            self.assertEqual(render(*absent, kind=kind), render(kind=kind))


class Notes(unittest.TestCase):
    """What Helm prints after an installation."""

    def test_name_the_releases_own_objects_and_ports(self) -> None:
        """The commands can be pasted."""
        on_nodes = notes(ports={"status": 10346})
        self.assertIn("--namespace edge rollout status daemonset/web-hawsepipe\n", on_nodes)
        self.assertIn("port-forward daemonset/web-hawsepipe 10346\n", on_nodes)
        self.assertNotIn("get service", on_nodes)
        behind_service = notes(kind="Deployment", ingressClass={"name": "internal"})
        self.assertIn("--namespace edge get service web-hawsepipe\n", behind_service)
        self.assertIn("`ingressClassName: internal`", behind_service)

    def test_warn_of_the_placeholder_image(self) -> None:
        """No registry has it."""
        self.assertIn("WARNING", notes())
        self.assertNotIn("WARNING", notes(image={"repository": "example.com/hawsepipe"}))
