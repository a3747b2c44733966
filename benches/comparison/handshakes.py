"""A load generator that makes a full TLS handshake for every request.

wrk resumes its session when it reconnects, and has no option against that. This module runs as a
program of its own because OpenSSL reads OPENSSL_CONF only once.
"""

import json
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from . import BenchmarkError
from .load import Load, p99
from .tls import unverified_context
from .workloads import BROWSER_HEADERS, HOST, LOOPBACK, WORKLOADS, Document


def _client(context: ssl.SSLContext, port: int, document: Document, deadline: float) -> list[float]:
    """Connect again and again; return the microseconds from each connect to its close."""
    headers = {"Host": f"{HOST}:{port}", **BROWSER_HEADERS, "Connection": "close"}
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    request = f"GET {document.path} HTTP/1.1\r\n{fields}\r\n".encode()
    ending = b"\r\n\r\n" + document.body
    latencies = []
    while (start := time.monotonic()) < deadline:
        with socket.create_connection((LOOPBACK, port), timeout=10) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with context.wrap_socket(plain, server_hostname=HOST) as stream:
                stream.sendall(request)
                response = b""
                while piece := stream.recv(16384):
                    response += piece
        if not (response.startswith(b"HTTP/1.1 200 ") and response.endswith(ending)):
            raise BenchmarkError(f"wrong response: {response[:200]!r}")
        latencies.append((time.monotonic() - start) * 1e6)
    return latencies


def main(name: str, port: str, seconds: str) -> None:
    """Send one round of the named workload and print it as JSON. Any failure is fatal."""
    workload = WORKLOADS[name]
    context = unverified_context()
    start = time.monotonic()
    with ThreadPoolExecutor(workload.connections) as pool:
        clients = [
            pool.submit(_client, context, int(port), workload.document, start + int(seconds))
            for _ in range(workload.connections)
        ]
        latencies = [latency for client in clients for latency in client.result()]
    print(json.dumps(asdict(Load(len(latencies), 0, time.monotonic() - start, p99(latencies)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
