"""Requests each URL at an address, on one new connection after another, until stdin ends.

Usage: load.py ADDRESS URL...

It prints a line once every client has had an outcome, and at the end their counts as JSON.
"""

import http.client
import json
import select
import socket
import ssl
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

CLIENTS_PER_URL = 4
MAX_REQUESTS = 20_000
MAX_SECONDS = 400
PAUSE = 0.005


def request(address: str, url: str, tls: ssl.SSLContext) -> str:
    """Give the status and body, or the error. Nothing is tried twice."""
    parts = urlsplit(url)
    is_secure = parts.scheme == "https"
    connection = http.client.HTTPConnection(parts.netloc)
    try:
        port = parts.port or (443 if is_secure else 80)
        connection.sock = socket.create_connection((address, port), timeout=20)
        if is_secure:
            connection.sock = tls.wrap_socket(connection.sock, server_hostname=parts.hostname)
        connection.request("GET", parts.path)
        response = connection.getresponse()
        return f"{response.status} {response.read().decode().strip()}"
    except (OSError, http.client.HTTPException) as error:
        return repr(error)
    finally:
        connection.close()


def main(address: str, *urls: str) -> None:
    """Run the clients."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    clients = urls * CLIENTS_PER_URL
    started, stop = threading.Barrier(len(clients) + 1), threading.Event()

    def repeat(url: str) -> Counter[str]:
        outcomes = Counter([request(address, url, tls)])
        started.wait()
        for _ in range(MAX_REQUESTS):
            if stop.wait(PAUSE):
                return outcomes
            outcomes[request(address, url, tls)] += 1
        return outcomes + Counter(["ran out of requests"])

    with ThreadPoolExecutor(len(clients)) as pool:
        results = pool.map(repeat, clients)
        started.wait()
        print(flush=True)
        has_ended = select.select([sys.stdin], [], [], MAX_SECONDS)[0]
        stop.set()
        print(json.dumps(sum(results, Counter([] if has_ended else ["ran out of time"]))))


if __name__ == "__main__":
    main(*sys.argv[1:])
