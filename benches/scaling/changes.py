"""How long a change takes to reach traffic, and whether any request fails meanwhile."""

import multiprocessing
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

from . import objects
from .control_plane import Api, wait_for
from .pod import Pod, Visitor

POLL_SECONDS = 0.0003
PAUSE_SECONDS = 0.02
LOAD_PAUSE_SECONDS = 0.002
LONGEST_LOAD_SECONDS = 900


@dataclass
class Changes:
    """The outcome of a series of changes. Times are in milliseconds."""

    ingresses: list[float] = field(default_factory=list)
    endpoints: list[float] = field(default_factory=list)
    requests: int = 0
    failures: int = 0


def measure(api: Api, pod: Pod, count: int, generation: int) -> Changes:
    """Make `count` changes, new Ingresses and new endpoints in turn, under load."""
    sites, changes = count // 2, Changes()
    added = [objects.ingress(f"added-{number}", f"site-{number}") for number in range(sites)]
    ours, theirs = multiprocessing.Pipe()
    load = multiprocessing.Process(target=_load, args=(pod.port, sites, theirs), daemon=True)
    load.start()

    def delay(site: str, is_new: Callable[[str | None], bool]) -> float:
        began = time.monotonic()
        wait_for(
            pod.server, "a change shows", lambda: is_new(visitor.pod_behind(site)), POLL_SECONDS
        )
        elapsed = time.monotonic() - began
        time.sleep(PAUSE_SECONDS)
        return elapsed * 1000

    with closing(Visitor(pod.port)) as visitor:
        for number, ingress in enumerate(added):
            api.create(ingress)
            changes.ingresses.append(delay(f"added-{number}", bool))
            api.patch(objects.endpoint_slice(number, generation))
            is_listed = objects.pods(number, generation).__contains__
            changes.endpoints.append(delay(f"site-{number}", is_listed))
    ours.send("stop")
    changes.requests, changes.failures = ours.recv()
    load.join()
    api.each(api.delete, added)
    return changes


def _load(port: int, sites: int, pipe: Connection) -> None:
    """Ask for the sites that change, in turn, until told to stop."""
    requests, failures, deadline = 0, 0, time.monotonic() + LONGEST_LOAD_SECONDS
    with closing(Visitor(port)) as visitor:
        while not pipe.poll(LOAD_PAUSE_SECONDS) and time.monotonic() < deadline:
            failures += visitor.pod_behind(f"site-{requests % sites}") is None
            requests += 1
    pipe.send((requests, failures))
