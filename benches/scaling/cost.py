"""The CPU time of one change, in a small and in a large cluster."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median

from . import control_plane, objects
from .control_plane import LEADER, ControlPlane, wait_for
from .objects import Object
from .pod import Pod, Visitor, serving

ROUNDS = 15
# Long enough for the poll of the files, and for the status and the Event that follow a build.
WINDOW_SECONDS = 0.7
SITES_IN_A_FILE = 10
KINDS = ("Ingress added", "Ingress edited", "EndpointSlice", "Secret", "Ingress deleted", "Nothing")
KeyPair = tuple[bytes, bytes]
# Creates, replaces or deletes an object.
Write = Callable[[str, Object], None]


def report(binary: Path, plane: ControlPlane, sites: int, flags: Sequence[str]) -> None:
    """Print the table, for `sites` and ten times as many."""
    print(f"| CPU ms for a change | {' | '.join(KINDS)} |\n" + "|---" * (len(KINDS) + 1) + "|")
    pairs = [_key_pair(plane.folder, stem) for stem in ("first", "second")]
    for count in (sites, sites * 10):
        folder = plane.folder / f"cost-{count}"
        write = _write_files(folder, count)
        from_files = [f"--manifests={folder}"]
        with serving(binary, "files", from_files, plane.folder, f"site-{count - 1}") as pod:
            _print_row(f"{count:,} Ingresses from files", pod, write, pairs)

    api = plane.api
    actions = {"create": api.create, "replace": api.patch, "delete": api.delete}
    for item in objects.foundation():
        api.create(item)
    for numbers in (range(sites), range(sites, sites * 10)):
        api.each(api.create, map(_headless, objects.sites(numbers)))
        with serving(binary, LEADER, flags, plane.folder, f"site-{numbers[-1]}") as pod:
            pod.wait_until_quiet()
            title = f"{numbers.stop:,} from the API server"
            _print_row(title, pod, lambda verb, item: actions[verb](item), pairs)


def _headless(item: Object) -> Object:
    """Spare a Service its cluster IP. The API server takes ever longer to find a free one."""
    if item["kind"] == "Service":
        item["spec"]["clusterIP"] = "None"
    return item


def _key_pair(folder: Path, stem: str) -> KeyPair:
    certificate, key = control_plane.create_key_pair(folder, stem, f"DNS:*.{objects.DOMAIN}")
    return certificate.read_bytes(), key.read_bytes()


def _write_files(folder: Path, sites: int) -> Write:
    """Write the sites, and return what changes one object, in a file of its own."""
    folder.mkdir()
    for first in range(0, sites, SITES_IN_A_FILE):
        items = objects.sites(range(first, min(sites, first + SITES_IN_A_FILE)))
        (folder / f"{first}.yaml").write_text("\n---\n".join(map(json.dumps, items)))

    def write(verb: str, item: Object) -> None:
        path = folder / f"{item['kind']}-{item['metadata']['name']}.json"
        if verb == "delete":
            path.unlink()
        else:
            (folder / ".new").write_text(json.dumps(item))
            (folder / ".new").rename(path)

    for item in objects.foundation():
        write("create", item)
    return write


def _changes(number: int, turn: int, pairs: Sequence[KeyPair]) -> Iterator[tuple[str, Object]]:
    """Yield one change of each of the `KINDS` but the last."""
    name = f"site-{number}"
    added = objects.ingress(name, name)
    added["spec"] |= objects.tls_patch(number)["spec"]
    yield "create", added
    added["metadata"]["annotations"] = {"nginx.ingress.kubernetes.io/proxy-body-size": "2m"}
    yield "replace", added
    yield "replace", objects.endpoint_slice(number, 1 + turn % 2)
    yield "replace", objects.tls_secret(number, *pairs[1 - turn % 2])
    yield "delete", added


def _print_row(title: str, pod: Pod, write: Write, pairs: Sequence[KeyPair]) -> None:
    number = 10**6
    _, *others = *objects.sites(range(number, number + 1)), objects.tls_secret(number, *pairs[0])
    for item in others:
        write("create", item)
    time.sleep(3)
    costs: list[list[float]] = [[] for _ in KINDS]
    with closing(Visitor(pod.port)) as visitor:

        def is_served() -> bool:
            return visitor.pod_behind(f"site-{number}") is not None

        for turn in range(ROUNDS):
            for samples, change in zip(costs, [*_changes(number, turn, pairs), None], strict=True):
                before = pod.cpu_milliseconds()
                if change:
                    write(*change)
                time.sleep(WINDOW_SECONDS)
                samples.append(pod.cpu_milliseconds() - before)
                if change and change[0] != "replace":
                    shows = is_served if change[0] == "create" else lambda: not is_served()
                    wait_for(pod.server, "a change shows", shows)
    for item in others:
        write("delete", item)
    print(f"| {title} | {' | '.join(f'{median(it):.2f}' for it in costs)} |", flush=True)
