"""What is measured: hawsepipe and its variations, its peers, and the two ends of the scale."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .proxies import haproxy, hawsepipe, nginx, traefik
from .proxies.settings import Setup
from .workloads import WORKLOADS

OURS = "hawsepipe"
LATEST_NGINX = "nginx-latest"
PEERS = ("nginx", LATEST_NGINX, "haproxy")
# Of the peers, only Traefik is built with HTTP/3.
TCP_WORKLOADS = tuple(name for name, workload in WORKLOADS.items() if not workload.http3)
PLAIN_WORKLOADS = tuple(name for name in TCP_WORKLOADS if not WORKLOADS[name].realistic)


@dataclass(frozen=True)
class Contender:
    """One program in one configuration."""

    summary: str
    program: str
    # Writes the configuration, and returns the command that runs it.
    configure: Callable[[Setup], list[str]]
    workloads: Collection[str] = PLAIN_WORKLOADS
    # It sends all of hawsepipe's forwarding headers, and is held to that.
    is_equivalent: bool = True
    has_both_cores: bool = False


def everyone(binary: Path) -> dict[str, Contender]:
    """Return the contenders by name, with `binary` as hawsepipe."""

    def ours(summary: str, variation: hawsepipe.Variation) -> Contender:
        configure = partial(hawsepipe.configure, binary, variation=variation)
        has_both_cores = "worker-processes" in variation.settings
        return Contender(summary, str(binary), configure, ["http"], has_both_cores=has_both_cores)

    return {
        OURS: Contender("", str(binary), partial(hawsepipe.configure, binary), WORKLOADS),
        "nginx": Contender("", "nginx", partial(nginx.configure, "nginx"), TCP_WORKLOADS),
        LATEST_NGINX: Contender(
            "conda-forge's nginx",
            nginx.LATEST,
            partial(nginx.configure, nginx.LATEST),
            TCP_WORKLOADS,
        ),
        "haproxy": Contender("", "haproxy", haproxy.configure),
        "traefik": Contender(
            "with its own forwarding headers, and no request id",
            "traefik",
            traefik.configure,
            [*PLAIN_WORKLOADS, "http3"],
            is_equivalent=False,
        ),
        "relay": Contender(
            "HAProxy in TCP mode, which copies bytes and reads none",
            "haproxy",
            haproxy.configure_relay,
            ["bare", "http"],
            is_equivalent=False,
        ),
        "observed": ours(
            "hawsepipe with metrics, and the default access log written to a file",
            hawsepipe.OBSERVED,
        ),
        "5000-hosts": ours(
            "hawsepipe with 4,999 other Ingresses", hawsepipe.Variation(other_hosts=4999)
        ),
        "two-workers": ours(
            "hawsepipe with two workers, which may also use the load's core",
            hawsepipe.Variation({"worker-processes": "2"}),
        ),
    }
