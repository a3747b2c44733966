"""A real etcd and kube-apiserver, and a client for them."""

import json
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from comparison import BenchmarkError
from comparison.processes import Server, output_of
from comparison.tls import unverified_context

from .namespace import running
from .objects import Object, path_of

ADDRESS = "10.244.255.1"
PORT = 6443
ETCD = "http://127.0.0.1:2379"
# Each is a user and its token. The calls of the last are recorded.
USERS = ADMIN, LEADER, FOLLOWER = "admin", "leader", "follower"
WRITERS = 8


def wait_for(server: Server, what: str, condition: Callable[[], bool], pause: float = 0.2) -> None:
    """Wait for a condition, for five minutes at most and while `server` runs."""
    deadline = time.monotonic() + 300
    while not condition():
        if server.process.poll() is not None or time.monotonic() > deadline:
            raise server.failure(f"gave up waiting until {what}")
        time.sleep(pause)


class Api:
    """The API server, with a connection for each thread."""

    def __init__(self) -> None:
        """Connect on first use."""
        self._local = threading.local()

    def call(self, method: str, target: str, body: Object | None = None) -> bytes:
        """Return the body of a successful answer."""
        if time.monotonic() > getattr(self._local, "fresh_until", 0):
            context = unverified_context()
            self._local.connection = HTTPSConnection(ADDRESS, PORT, timeout=60, context=context)
        self._local.fresh_until = 0
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {ADMIN}", "Content-Type": kind}
        self._local.connection.request(method, target, body and json.dumps(body), headers)
        response = self._local.connection.getresponse()
        text: bytes = response.read()
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise BenchmarkError(f"{method} {target}: {response.status} {text[:300]!r}")
        # The API server closes idle connections.
        self._local.fresh_until = time.monotonic() + 30
        return text

    def create(self, item: Object) -> None:
        """Create an object."""
        self.call("POST", path_of(item).rpartition("/")[0], item)

    def patch(self, item: Object) -> None:
        """Merge an object into the stored one."""
        self.call("PATCH", path_of(item), item)

    def delete(self, item: Object) -> None:
        """Delete an object."""
        self.call("DELETE", path_of(item))

    def each(self, action: Callable[[Object], None], items: Iterable[Object]) -> None:
        """Do that to many objects, several at a time."""
        with ThreadPoolExecutor(WRITERS) as pool:
            list(pool.map(action, items))

    def is_ready(self) -> bool:
        """Say whether it serves."""
        with suppress(OSError, HTTPException, BenchmarkError):
            return self.call("GET", "/readyz") == b"ok"
        return False

    def listed_bytes(self) -> float:
        """Return the size of all lists that it has sent."""
        return self._sum("apiserver_response_sizes_sum", 'verb="LIST"')

    def status_writes(self, resource: str) -> float:
        """Return how often the status of such a resource was written, or that was tried."""
        labels = f'resource="{resource}".*subresource="status",verb="(?:APPLY|PATCH|PUT)"'
        return self._sum("apiserver_request_total", labels)

    def _sum(self, metric: str, labels: str) -> float:
        page = self.call("GET", "/metrics").decode()
        return sum(map(float, re.findall(rf"^{metric}{{.*{labels}.*}} (\S+)$", page, re.MULTILINE)))


@dataclass(frozen=True)
class ControlPlane:
    """A running control plane."""

    api: Api
    server: Server
    folder: Path

    def kubeconfig(self, user: str) -> Path:
        """Write the credentials of a user."""
        cluster = {"server": f"https://{ADDRESS}:{PORT}", "certificate-authority": "api.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "bench", "cluster": cluster}],
            "users": [{"name": "bench", "user": {"token": user}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            "current-context": "bench",
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def follower_calls(self) -> Counter[str]:
        """Count the requests of `FOLLOWER` so far, by verb."""
        lines = (self.folder / "audit.log").read_text().split("\n")[:-1]
        return Counter(json.loads(line)["verb"] for line in lines)


def create_key_pair(folder: Path, stem: str, names: str) -> tuple[Path, Path]:
    """Make a self-signed RSA-2048 certificate for these alternative names."""
    certificate, key = folder / f"{stem}.crt", folder / f"{stem}.key"
    output_of(
        [
            *("openssl", "req", "-x509", "-nodes", "-days", "2", "-newkey", "rsa:2048"),
            *("-subj", f"/CN={stem}", "-addext", f"subjectAltName={names}"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-out", str(certificate), "-keyout", str(key)),
        ]
    )
    return certificate, key


@contextmanager
def started(folder: Path) -> Iterator[ControlPlane]:
    """Run a control plane."""
    create_key_pair(folder, "api", f"IP:{ADDRESS}")
    (folder / "tokens.csv").write_text("".join(f"{u},{u},{u},system:masters\n" for u in USERS))
    policy = {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["ResponseStarted", "ResponseComplete"],
        "rules": [{"level": "Metadata", "users": [FOLLOWER]}],
    }
    (folder / "audit-policy.json").write_text(json.dumps(policy))
    api_server = [
        *("kube-apiserver", f"--etcd-servers={ETCD}", f"--secure-port={PORT}"),
        *(f"--bind-address={ADDRESS}", f"--advertise-address={ADDRESS}"),
        *("--tls-cert-file=api.crt", "--tls-private-key-file=api.key"),
        *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
        *("--audit-policy-file=audit-policy.json", "--audit-log-path=audit.log"),
        *("--service-account-key-file=api.crt", "--service-account-signing-key-file=api.key"),
        "--service-account-issuer=https://kubernetes.default.svc",
        *("--service-cluster-ip-range=10.96.0.0/16", "--endpoint-reconciler-type=none"),
    ]
    with (
        running("etcd", ["etcd", "--unsafe-no-fsync"], folder),
        running("kube-apiserver", api_server, folder) as server,
    ):
        api = Api()
        wait_for(server, "it is ready", api.is_ready)
        yield ControlPlane(api, server, folder)
