"""The traffic that every proxy is given."""

from dataclasses import dataclass
from enum import Enum, auto

LOOPBACK = "127.0.0.1"
HOST = "bench.localhost"
# The realistic route is under this prefix, which its rewrite removes.
ROUTE_PREFIX = "/api"
PACED_REQUESTS_PER_SECOND = 8000

BROWSER_HEADERS = {
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "Accept-Language": "en-US,en;q=0.5",
    "Accept-Encoding": "gzip, deflate, br, zstd",
    "Referer": f"https://{HOST}/catalogue?page=2",
    "Cookie": "session=4f1c9a7e52b84d06a3e1c8b97d25f630; theme=dark",
    "Sec-Fetch-Dest": "document",
    "Sec-Fetch-Mode": "navigate",
    "Sec-Fetch-Site": "same-origin",
}


@dataclass(frozen=True)
class Document:
    """A file on the backend."""

    path: str
    size: int

    @property
    def body(self) -> bytes:
        """Numbered lines, so that a lost or repeated piece shows."""
        return b"".join(b"%015d\n" % line for line in range(self.size // 16))


SMALL = Document("/small", 1024)
LARGE = Document("/large", 1024 * 1024)


class Traffic(Enum):
    """How the client uses its connections."""

    HTTP1 = auto()
    HTTP2 = auto()
    HTTP3 = auto()
    HANDSHAKES = auto()
    # HTTP/1.1 at the same rate for every proxy, so that their latencies can be compared.
    PACED = auto()


@dataclass(frozen=True)
class Workload:
    """One kind of load."""

    name: str
    summary: str
    traffic: Traffic
    connections: int
    streams: int = 1
    document: Document = SMALL
    tls: bool = True
    browser: bool = True
    # The proxies are configured with the realistic route, and the requests take it.
    realistic: bool = False

    @property
    def http3(self) -> bool:
        """Whether the proxies offer HTTP/3, which adds a header to their other responses too."""
        return self.traffic is Traffic.HTTP3

    @property
    def path(self) -> str:
        """The path that the client asks for."""
        return (ROUTE_PREFIX if self.realistic else "") + self.document.path


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload(
            "bare",
            "HTTP/1.1, 1 KB, 64 connections, no header but Host",
            Traffic.HTTP1,
            64,
            tls=False,
            browser=False,
        ),
        Workload(
            "http",
            "HTTP/1.1, 1 KB, 64 connections, a browser's headers",
            Traffic.HTTP1,
            64,
            tls=False,
        ),
        Workload("tls", "HTTP/1.1 over TLS, 1 KB, 64 connections", Traffic.HTTP1, 64),
        Workload("http2", "HTTP/2, 1 KB, 16 connections of 8 streams", Traffic.HTTP2, 16, 8),
        Workload(
            "http3", "HTTP/3, 1 KB, 16 connections of 8 streams, AES-128-GCM", Traffic.HTTP3, 16, 8
        ),
        Workload("large", "1 MB over TLS, 8 connections", Traffic.HTTP1, 8, document=LARGE),
        Workload(
            "handshake", "A new TLS connection for each request, 8 at once", Traffic.HANDSHAKES, 8
        ),
        Workload(
            "route",
            "TLS, a rewrite, a canary, an address list, a rate limit, the log and metrics",
            Traffic.HTTP1,
            64,
            realistic=True,
        ),
        Workload(
            "paced",
            f"HTTP/1.1, 1 KB, 64 connections, {PACED_REQUESTS_PER_SECOND:,} requests a second",
            Traffic.PACED,
            64,
            tls=False,
        ),
    )
}
