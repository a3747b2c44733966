"""The traffic of the training: a mix of protocols, clients, sizes and features."""

import socket
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

BROWSER = [
    "-Auser-agent-of-a/141.0 (Macintosh; like Gecko) browser/537.36",
    "-HAccept: image/avif,image/webp,text/html,*/*;q=0.8",
    "-HAccept-Language: de-CH,de;q=0.9",
    "-HAccept-Encoding: gzip, br",
    "-Hsec-ch-ua-mobile: ?0",
    "-HSec-Fetch-User: ?1",
    "-HPriority: u=1",
    "-HCookie: id=90b1f3c2aa; consent=all",
    "-ehttps://shop.example.test/",
]
PROGRAM = ["-HAuthorization: Bearer 5d2c81f0", "-HOrigin: https://shop.example.test"]
BALANCER = ["-HX-Forwarded-For: 203.0.113.9", "-HConnection: keep-alive"]
JSON = [
    "-HContent-Type: application/json",
    '-d{"title": "Which anchor?", "tags": ["gear", "sand"], "boat": {"length": 9.5, "crew": 3}}',
]
HTTP1, HTTP2 = ["--http1.1"], ["--http2"]


@dataclass(frozen=True)
class Batch:
    """Requests that differ only in a number in their query."""

    count: int
    url: str
    options: list[str]
    status: int = 200


def batches(upload: Path) -> list[Batch]:
    """Return the requests, with `upload` as the large body."""
    shop, api = "https://shop.example.test", "https://api.example.test/v2"
    plain, form = "http://shop.example.test", ["--data", "item=7&count=2"]
    forum = "https://forum.example.test"
    both = [
        batch
        for version in (HTTP1, HTTP2)
        for batch in (
            Batch(1500, f"{shop}/cart/item", version + BROWSER),
            Batch(100, f"{shop}/catalogue/page", version + BROWSER),
            Batch(50, f"{shop}/news/feed", version + BROWSER),
            Batch(150, f"{shop}/static/img/photo", version + BROWSER),
            Batch(8, f"{shop}/static/video", version + BROWSER),
            Batch(200, f"{shop}/static/page", [*version, *BROWSER, '-HIf-None-Match: "v1"'], 304),
            Batch(200, f"{shop}/cart/item", version + BROWSER + form, 201),
            Batch(10, f"{shop}/upload", [*version, "--data-binary", f"@{upload}"], 201),
            Batch(600, f"{api}/stock/item", version + PROGRAM),
            Batch(100, f"{api}/orders", [*version, *PROGRAM, *form, "-HX-Canary: always"], 201),
            Batch(200, "https://members.example.test/item", version + BROWSER),
        )
    ]
    return [
        *both,
        Batch(1500, f"{plain}/item", BROWSER + BALANCER),
        Batch(500, f"{plain}/api/item", []),
        Batch(8, f"{plain}/video", []),
        Batch(200, f"{plain}/item", ["-HConnection: close"]),
        Batch(150, f"{shop}/item", [*HTTP1, "--no-sessionid", "-HConnection: close"]),
        Batch(50, f"{shop}/item", [*HTTP1, "-HConnection: close"]),
        Batch(50, f"{shop}/item", [*HTTP1, "--tls-max", "1.2", "-HConnection: close"]),
        Batch(60, f"{forum}/thread/item", HTTP2 + BROWSER),
        Batch(20, f"{forum}/post", HTTP1 + BROWSER + form, 201),
        Batch(20, f"{forum}/post", HTTP2 + PROGRAM + JSON, 201),
        Batch(
            2, f"{forum}/post", [*BROWSER, "--data", "text=%3Cwidget100+%3E%3Cwidget101%3E"], 403
        ),
        Batch(300, "https://rpc.example.test/call", HTTP2 + form, 201),
        Batch(100, "http://members.example.test/", BROWSER, 308),
        Batch(100, "http://unknown.example.test/", [], 404),
    ]


def send(batch: Batch, http_port: int, https_port: int) -> None:
    """Send a batch to the proxy on loopback, and fail unless every status is the expected one."""
    port = https_port if batch.url.startswith("https:") else http_port
    command = [
        *("curl", "--disable", "--silent", "--show-error", "--insecure", "--noproxy", "*"),
        *("--connect-to", f"::127.0.0.1:{port}", "--max-time", "60"),
        *("--parallel", "--parallel-max", "12", "--no-progress-meter"),
        *("--output", "/dev/null", "--write-out", "%{http_code}\n"),
        *batch.options,
        f"{batch.url}?n=[1-{batch.count}]",
    ]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    if (statuses := Counter(output.split())) != {str(batch.status): batch.count}:
        raise RuntimeError(f"{batch} got {dict(statuses)}")


def chat(http_port: int) -> None:
    """Exchange messages in a WebSocket's tunnel."""
    head = "GET / HTTP/1.1\r\nHost: shop.example.test\r\nUpgrade: websocket\r\n\r\n"
    with socket.create_connection(("127.0.0.1", http_port), timeout=60) as connection:
        connection.sendall(head.encode())
        reader = connection.makefile("rb")
        while reader.readline().strip():
            pass
        for length in range(1, 2000):
            connection.sendall(bytes(length))
            if reader.read(length) != bytes(length):
                raise RuntimeError("the tunnel does not echo")
