"""How long a change takes to reach traffic, and whether any request fails meanwhile."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection

from . import objects
from .control_plane import Api, wait_for
from .pod import Pod, Visitor

POLL_SECONDS = 0.0003
PAUSE_SECONDS = 0.02
LOAD_PAUSE_SECONDS = 0.002
LONGEST_LOAD_SECONDS = 900


@dataclass
class Load:
    """The requests of a client that asks for the sites that change."""

    requests: int = 0
    failures: int = 0


@dataclass
class Changes:
    """The outcome of a series of changes. Times are in milliseconds."""

    load: Load
    ingresses: list[float] = field(default_factory=list)
    endpoints: list[float] = field(default_factory=list)


def measure(api: Api, pod: Pod, count: int, generation: int) -> Changes:
    """Make `count` changes, new Ingresses and new endpoints in turn, under load."""
    sites = count // 2
    added = [objects.ingress(f"added-{number}", f"site-{number}") for number in range(sites)]
    with closing(Visitor(pod.port)) as visitor, under_load(pod, sites) as load:

        def shows(site: str, pods: list[str] | None) -> bool:
            found = visitor.pod_behind(site)
            return bool(found) if pods is None else found in pods

        changes = Changes(load)
        for number, ingress in enumerate(added):
            api.create(ingress)
            changes.ingresses.append(delay(pod, partial(shows, f"added-{number}", None)))
            api.patch(objects.endpoint_slice(number, generation))
            pods = objects.pods(number, generation)
            changes.endpoints.append(delay(pod, partial(shows, f"site-{number}", pods)))
    api.each(api.delete, added)
    return changes


def delay(pod: Pod, shows: Callable[[], bool]) -> float:
    """Return the milliseconds until a change shows."""
    began = time.monotonic()
    wait_for(pod.server, "a change shows", shows, POLL_SECONDS)
    elapsed = time.monotonic() - began
    time.sleep(PAUSE_SECONDS)
    return elapsed * 1000


@contextmanager
def under_load(pod: Pod, sites: int) -> Iterator[Load]:
    """Keep asking for the first `sites`. The counts are filled in at the end."""
    ours, theirs = multiprocessing.Pipe()
    client = multiprocessing.Process(target=_load, args=(pod.port, sites, theirs), daemon=True)
    client.start()
    load = Load()
    yield load
    ours.send("stop")
    load.requests, load.failures = ours.recv()
    client.join()


def _load(port: int, sites: int, pipe: Connection) -> None:
    """Ask for the sites that change, in turn, until told to stop."""
    requests, failures, deadline = 0, 0, time.monotonic() + LONGEST_LOAD_SECONDS
    with closing(Visitor(port)) as visitor:
        while not pipe.poll(LOAD_PAUSE_SECONDS) and time.monotonic() < deadline:
            failures += visitor.pod_behind(f"site-{requests % sites}") is None
            requests += 1
    pipe.send((requests, failures))
