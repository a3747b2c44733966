"""What a proxy's configuration is made from, and the settings that all of them share."""

from dataclasses import dataclass
from pathlib import Path

from ..tls import Identity

# HAProxy has no limit on the requests of a connection, so the others get one that is never met.
KEEP_ALIVE_REQUESTS = 1_000_000_000

# hawsepipe's defaults, which the peers are given too.
POOL_CONNECTIONS = 320
POOL_IDLE_SECONDS = 60
HSTS_SECONDS = 31_536_000
HSTS = f"max-age={HSTS_SECONDS}; includeSubDomains"


# The realistic route. Its rate limit is never met, but every request is counted against it.
ALLOWED_RANGES = ("10.0.0.0/8", "192.168.0.0/16", "127.0.0.0/8")
CANARY_PERCENT = 10
RATE_LIMIT = 1_000_000


@dataclass(frozen=True)
class Setup:
    """The surroundings of one proxy."""

    folder: Path
    identity: Identity
    backend_port: int
    http_port: int
    https_port: int
    health_port: int
    # It also has the realistic route, and writes an access log.
    realistic: bool = False
    # It serves HTTP/3 on the UDP port of `https_port`.
    http3: bool = False
