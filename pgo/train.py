"""Send an instrumented hawsepipe the traffic that it is to be optimised for.

    python3 pgo/train.py BINARY

All of it stays on loopback. A wrong status fails the run, so that no build is trained on errors.
"""

import json
import socket
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import ExitStack, suppress
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from threading import Thread

import rules
import traffic
from application import Application

START_SECONDS = 60


def main(binary: str) -> None:
    """Train once with the access log and metrics, and once without."""
    with TemporaryDirectory() as name, Application() as application:
        Thread(target=application.serve_forever, daemon=True).start()
        folder = Path(name)
        values = {"APPLICATION_PORT": str(application.server_port), **_identity(folder)}
        values["FIREWALL_RULES"] = json.dumps(rules.snippet())
        (folder / "upload").write_bytes(bytes(300_000))
        for is_quiet in (False, True):
            _train(binary, folder, values, is_quiet=is_quiet)


def _identity(folder: Path) -> dict[str, str]:
    files = {"CERTIFICATE": folder / "certificate", "KEY": folder / "key"}
    command = [
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=example.test", "-addext", "subjectAltName=DNS:*.example.test"),
        *("-config", "/dev/null", "-out", str(files["CERTIFICATE"]), "-keyout", str(files["KEY"])),
    ]
    subprocess.run(command, check=True)
    return {name: b64encode(file.read_bytes()).decode() for name, file in files.items()}


def _train(binary: str, folder: Path, values: dict[str, str], *, is_quiet: bool) -> None:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        http, https, health = (listener.getsockname()[1] for listener in held)
    template = Template(Path(__file__).with_name("sites.yaml").read_text())
    sites = template.safe_substitute(values, HTTPS_PORT=https, IS_QUIET=str(is_quiet).lower())
    (folder / "sites.yaml").write_text(sites)
    command = [
        *(binary, f"--manifests={folder / 'sites.yaml'}", "--configmap=default/settings"),
        *(f"--http-port={http}", f"--https-port={https}", f"--healthz-port={health}"),
        *("--healthz-host=127.0.0.1", "--status-port=0", "--post-shutdown-grace-period=0"),
        f"--enable-metrics={str(not is_quiet).lower()}",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as proxy:
        try:
            _wait_for(https, proxy)
            for batch in traffic.batches(folder / "upload"):
                traffic.send(batch, http, https)
            traffic.chat(http)
        finally:
            # The counts are written when it exits.
            proxy.terminate()
    if proxy.returncode != 0:
        raise RuntimeError(f"hawsepipe exited with {proxy.returncode}")


def _wait_for(port: int, proxy: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while proxy.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise RuntimeError("hawsepipe did not start")


if __name__ == "__main__":
    main(*sys.argv[1:])
