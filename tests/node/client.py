"""A client on another host: a network namespace, a link away from the node.

The link delays its packets. So at any moment some handshakes are half finished, and a listener that
closes too soon resets them.
"""

import contextlib
import fcntl
import json
import os
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue

from commands import run

ADDRESS = "10.200.1.2"
GATEWAY = "10.200.1.1"
THERE = ("ip", "netns", "exec", "client")
DELAY = 0.005
TUNSETIFF, IFF_TUN_NO_PI = 0x400454CA, 0x1001


def create(node: str) -> None:
    """Make the namespace, with a route to the node alone."""
    near, far = _tunnel("client0"), _tunnel("client1")
    for command in [
        "ip netns add client",
        "ip link set client0 up",
        f"ip address add {GATEWAY}/24 dev client0",
        "ip link set client1 netns client up",
        f"ip -n client address add {ADDRESS}/24 dev client1",
        f"ip -n client route add {node} dev client1",
    ]:
        run(*command.split())
    _relay(near, far)
    _relay(far, near)


def _tunnel(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN_NO_PI))
    return device


def _relay(source: int, sink: int) -> None:
    """Pass packets on after a delay, as netem does in the kernels that have it."""
    packets: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

    def receive() -> None:
        while packet := os.read(source, 65536):
            packets.put((time.monotonic() + DELAY, packet))

    def deliver() -> None:
        while True:
            due, packet = packets.get()
            time.sleep(max(0, due - time.monotonic()))
            os.write(sink, packet)

    for half in receive, deliver:
        threading.Thread(target=half, daemon=True).start()


def fetch(node: str, url: str, *options: str) -> str:
    """Give the body of a URL, whose host is taken to be the node, or else curl's error."""
    command = [*THERE, "curl", "--silent", "--show-error", "--fail", "--max-time", "20"]
    command += ["--connect-to", f"::{node}:", *options, url]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return (done.stdout + done.stderr).strip()


@contextlib.contextmanager
def load(node: str, *urls: str) -> Iterator[Counter[str]]:
    """Request URLs on new connections during a block, and then count each answer and error."""
    command = [*THERE, sys.executable, str(Path(__file__).with_name("load.py")), node, *urls]
    outcomes: Counter[str] = Counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        yield outcomes
        outcomes.update(json.loads(process.communicate()[0]))
    print(dict(outcomes), end=" ... ", file=sys.stderr)
