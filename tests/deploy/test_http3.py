"""The UDP port that the chart opens for HTTP/3."""

import unittest
from typing import Any

from chart import objects


def udp_ports(settings: dict[str, object]) -> list[Any]:
    """Give the UDP ports of the Service, the container and the NetworkPolicy."""
    rendered = objects(
        kind="Deployment",
        settings=settings,
        ports={"https": 8443},
        service={"nodePorts": {"https": 30443}},
        networkPolicy={"enabled": True},
    )
    ports = [
        *rendered["Service"]["spec"]["ports"],
        *rendered["Deployment"]["spec"]["template"]["spec"]["containers"][0]["ports"],
        *rendered["NetworkPolicy"]["spec"]["ingress"][0]["ports"],
    ]
    return [port for port in ports if port.pop("protocol") == "UDP"]


class Http3(unittest.TestCase):
    """The setting `use-http3`."""

    def test_opens_the_https_port_for_udp(self) -> None:
        """Clients are told the port that they have used, so the node port is the same too."""
        expected = [
            {"name": "http3", "port": 443, "targetPort": "http3", "nodePort": 30443},
            {"name": "http3", "containerPort": 8443},
            {"port": 8443},
        ]
        for value in ("true", True):
            self.assertEqual(udp_ports({"use-http3": value}), expected)

    def test_opens_nothing_while_the_proxy_does_not_listen(self) -> None:
        """Some balancers refuse a Service that mixes TCP and UDP."""
        self.assertEqual(udp_ports({"use-http3": "false"}), [])
        self.assertEqual(udp_ports({"use-http3": "true", "use-proxy-protocol": "true"}), [])
