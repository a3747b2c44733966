"""The chart's store of shared rate limits. Debian's Redis stands in for Valkey's image."""

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import cluster_dns
from commands import eventually, run
from node import HERE, HOST, TIMEOUT, NodeTest, get, kubectl
from test_chart import install

RELEASE = "limited"
STORE = f"{RELEASE}-hawsepipe-limits"
IMAGE = "localhost/valkey:test"
LIMIT = 10


def load_store_image() -> None:
    """Give the node an image with a shell, `valkey-server` and `valkey-cli`."""
    with tempfile.TemporaryDirectory() as folder:
        root, archive = Path(folder, "root"), Path(folder, "image.tar")
        (root / "bin").mkdir(parents=True)
        programs = {"sh": "busybox", "sed": "busybox"}
        programs |= {"valkey-server": "redis-server", "valkey-cli": "redis-cli"}
        for name, program in programs.items():
            path = shutil.which(program)
            assert path, f"{program} is missing"
            shutil.copy(path, root / "bin" / name)
            for library in re.findall(r"/\S+", run("ldd", path)) if program != "busybox" else []:
                copy = root / library.lstrip("/")
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(library, copy)
        with archive.open("wb") as output:
            command = [str(HERE / "pack-image"), str(root), '{"Env":["PATH=/bin"]}', IMAGE]
            subprocess.run(command, stdout=output, check=True)
        run("load-image", str(archive))


class Store(NodeTest):
    """A release with `rateLimitStore.enabled`."""

    def test_a_new_pod_knows_what_a_client_has_used(self) -> None:
        """So the store runs, and the pods find it and have its password."""
        load_store_image()
        install(self, RELEASE, rateLimitStore={"enabled": True, "image": IMAGE})
        namespace = f"--namespace={RELEASE}"
        address = get(namespace, f"service/{STORE}")["spec"]["clusterIP"]
        cluster_dns.NAMES[f"{STORE}.{RELEASE}.svc.cluster.local"] = address
        kubectl("rollout", "status", namespace, f"deployment/{STORE}", TIMEOUT)
        limit = (f"global-rate-limit={LIMIT}", "global-rate-limit-window=24h")
        self.route("shop", f"{HOST}/*=web:80", *limit)
        self.await_store()
        self.await_answer(f"http://{HOST}/", "web")
        self.assertEqual(self.statuses(2 * LIMIT), {"200": LIMIT - 1, "429": LIMIT + 1})

        ours = "--selector=app.kubernetes.io/name=hawsepipe"
        kubectl("delete", "pods", namespace, ours, TIMEOUT)
        self.await_store()
        # A pod learns a client's count from the answer to its first report.
        admitted = sum(self.statuses(1)["200"] for _ in range(LIMIT))
        self.assertLess(admitted, LIMIT)
        self.assertEqual(self.statuses(1), {"429": 1})

    def await_store(self) -> None:
        """Wait until the pod says that the store answers."""
        is_up = re.compile(r"^hawsepipe_rate_limit_store_up\S* 1", re.MULTILINE)
        metrics = f"http://{HOST}:10254/metrics"
        eventually("the store answers", lambda: bool(is_up.search(self.fetch(metrics))))

    def statuses(self, count: int) -> Counter[str]:
        """Send requests, and count their statuses."""
        output = self.fetch(f"http://{HOST}/?[1-{count}]", "--write-out", "\nstatus %{http_code}\n")
        return Counter(re.findall(r"^status (\d+)", output, re.MULTILINE))
