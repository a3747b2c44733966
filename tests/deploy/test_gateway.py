"""What the chart's values under `gateway` do to its objects."""

import unittest
from typing import Any

from chart import objects, render

CRDS = "--api-versions=gateway.networking.k8s.io/v1/GatewayClass"
SERVICES = {"service": {"type": "LoadBalancer"}}
ROUTES = {"httproutes", "grpcroutes", "tlsroutes", "tcproutes", "udproutes"}
WITH_STATUS = {"gatewayclasses", "gateways", "listenersets", "backendtlspolicies", *ROUTES}


def flags(made: dict[str, Any]) -> list[str]:
    """Give the pod's flags that concern Gateways."""
    arguments = made["DaemonSet"]["spec"]["template"]["spec"]["containers"][0]["args"]
    return [argument for argument in arguments if "gateway" in argument]


def rights(role: dict[str, Any]) -> set[tuple[str, ...]]:
    """Give a role's rights, each as a verb, a resource and any names that it is limited to."""
    return {
        (verb, resource, *rule.get("resourceNames", []))
        for rule in role["rules"]
        for verb in rule["verbs"]
        for resource in rule["resources"]
    }


def gained(kind: str, gateway: object) -> set[tuple[str, ...]]:
    """Give the rights that some values add to the default Role or ClusterRole."""
    return rights(objects(gateway=gateway)[kind]) - rights(objects()[kind])


class GatewayClass(unittest.TestCase):
    """The class and its controller's name."""

    def test_is_made_only_where_the_crds_exist(self) -> None:
        """Elsewhere the installation would fail."""
        self.assertNotIn("GatewayClass", objects())
        made = objects(CRDS)
        self.assertEqual(made["GatewayClass"]["metadata"]["name"], "hawsepipe")
        self.assertEqual(made["GatewayClass"]["spec"], {"controllerName": "hawsepipe.io/gateway"})
        self.assertEqual(flags(made), [])
        self.assertNotIn("GatewayClass", objects(CRDS, gateway={"class": {"create": False}}))

    def test_differs_between_releases(self) -> None:
        """Two releases with one controller's name would overwrite each other's status."""
        named = {"class": {"name": "inner", "controller": "example.com/inner"}}
        for gateway, name, controller in (
            ({}, "hawsepipe-edge", "hawsepipe.io/gateway-edge"),
            (named, "inner", "example.com/inner"),
        ):
            made = objects(CRDS, ingressClass={"name": "edge"}, gateway=gateway)
            self.assertEqual(made["GatewayClass"]["metadata"]["name"], name)
            self.assertEqual(made["GatewayClass"]["spec"]["controllerName"], controller)
            self.assertEqual(flags(made), [f"--gateway-controller-name={controller}"])


class Rights(unittest.TestCase):
    """What the pods may read and write."""

    def test_by_default_are_to_read_objects_and_write_status(self) -> None:
        """`enabled: false` takes those away, and overrides the other values."""
        off = {"enabled": False, "shared": {"enabled": True}, **SERVICES}
        self.assertEqual(render(CRDS, gateway=off), render(gateway={"enabled": False}))
        read = {"namespaces", "referencegrants", *WITH_STATUS}
        expected = {(verb, kind) for verb in ("list", "watch") for kind in read}
        expected |= {("patch", f"{kind}/status") for kind in WITH_STATUS}
        without = rights(objects(gateway=off)["ClusterRole"])
        self.assertEqual(rights(objects()["ClusterRole"]) - without, expected)

    def test_to_write_services_come_with_a_policy(self) -> None:
        """tests/node/test_gateway_policy.py shows what it refuses."""
        kinds = "services", "endpointslices"
        writes = {(verb, kind) for verb in ("create", "patch", "delete") for kind in kinds}
        self.assertEqual(gained("ClusterRole", SERVICES), {("get", "endpointslices"), *writes})
        self.assertNotIn("ValidatingAdmissionPolicy", objects())
        made = objects("--namespace=edge", gateway=SERVICES, serviceAccount={"name": "proxy"})
        policy, binding = (
            made["ValidatingAdmissionPolicy"],
            made["ValidatingAdmissionPolicyBinding"],
        )
        [condition] = policy["spec"]["matchConditions"]
        self.assertIn('== "system:serviceaccount:edge:proxy"', condition["expression"])
        self.assertEqual(binding["spec"]["policyName"], policy["metadata"]["name"])

    def test_to_record_allocations_come_with_services_or_addresses(self) -> None:
        """Addresses need nothing outside the release's namespace."""
        record = "configmaps", "web-hawsepipe-leader-gateways"
        expected = {("create", "configmaps"), ("get", *record), ("update", *record)}
        pool = {"addresses": ["192.0.2.16/28"]}
        self.assertEqual(gained("Role", SERVICES), {*expected, ("watch", "pods")})
        self.assertEqual(gained("Role", pool), expected)
        self.assertEqual(gained("ClusterRole", pool), set())


class Placements(unittest.TestCase):
    """Where Gateways listen."""

    def test_shared_gateway_has_https_once_it_has_a_certificate(self) -> None:
        """Its class is made too, even by a tool that does not know the cluster's CRDs."""
        made = objects(gateway={"shared": {"enabled": True}})
        self.assertEqual(flags(made), ["--shared-gateway=$(POD_NAMESPACE)/web-hawsepipe"])
        self.assertEqual(made["Gateway"]["metadata"]["name"], "web-hawsepipe")
        self.assertIn("GatewayClass", made)
        [http] = made["Gateway"]["spec"]["listeners"]
        self.assertEqual(http["allowedRoutes"], {"namespaces": {"from": "All"}})

        namespaces = {"from": "Selector", "selector": {"matchLabels": {"edge": "yes"}}}
        extra = {"name": "tls", "port": 443, "protocol": "TLS", "tls": {"mode": "Passthrough"}}
        shared = {"namespaces": namespaces, "certificates": ["shop"], "extraListeners": [extra]}
        allowed = {"allowedRoutes": {"namespaces": namespaces}}
        tls = {"certificateRefs": [{"name": "shop"}]}
        expected = {
            "gatewayClassName": "hawsepipe",
            "allowedListeners": {"namespaces": namespaces},
            "listeners": [
                {"name": "http", "port": 80, "protocol": "HTTP", **allowed},
                {"name": "https", "port": 443, "protocol": "HTTPS", "tls": tls, **allowed},
                extra,
            ],
        }
        made = objects(gateway={"shared": {"enabled": True, **shared}})
        self.assertEqual(made["Gateway"]["spec"], expected)

    def test_services_and_addresses_become_flags(self) -> None:
        """Lists are joined by commas."""
        service = {
            "type": "NodePort",
            "portRange": "21000-21999",
            "addresses": ["192.0.2.0/28", "2001:db8::/64"],
            "annotationPrefixes": ["*"],
        }
        pool = ["192.0.2.16/28=shop+blog", "192.0.2.32"]
        expected = [
            "--gateway-service-type=NodePort",
            "--gateway-port-range=21000-21999",
            "--gateway-service-addresses=192.0.2.0/28,2001:db8::/64",
            "--gateway-service-annotations=*",
            "--gateway-addresses=192.0.2.16/28=shop+blog,192.0.2.32",
        ]
        self.assertEqual(flags(objects(gateway={"service": service, "addresses": pool})), expected)

    def test_private_ports_are_opened_by_the_network_policy(self) -> None:
        """Otherwise no Gateway's Service would answer."""
        made = objects(kind="Deployment", networkPolicy={"enabled": True}, gateway=SERVICES)
        ports = made["NetworkPolicy"]["spec"]["ingress"][0]["ports"]
        expected = [{"port": 20000, "endPort": 29999, "protocol": name} for name in ("TCP", "UDP")]
        self.assertEqual(ports[2:], expected)

    def test_private_ports_are_claimed_on_the_nodes_network(self) -> None:
        """Two releases with one range would split each other's clients."""
        self.assertIn("key: hawsepipe/ports-20000-29999", render(gateway=SERVICES))

    def test_mistakes_are_named(self) -> None:
        """None of these could work in a cluster."""
        mistakes = {
            "needs both from: Selector": {
                "shared": {"enabled": True, "namespaces": {"from": "Selector"}}
            },
            "service.type": {"service": {"type": "ExternalName"}},
            "portRange.*does not match": {"service": {"portRange": "20000"}},
            "'?services'? .*not allowed": {"services": {}},
        }
        for message, gateway in mistakes.items():
            with self.subTest(message), self.assertRaisesRegex(AssertionError, message):
                render(gateway=gateway)
