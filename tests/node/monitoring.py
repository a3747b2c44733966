"""The queries of the dashboard and the alerts, put to a real Prometheus."""

import contextlib
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from commands import ROOT, eventually

FOLDER = ROOT / "deploy/chart/monitoring"
VARIABLES = {"$__rate_interval": "1m", "$class": ".*", "$namespace": ".*", "$ingress": ".*"}
SELECTOR = re.compile(r"\b(?:up|(?:hawsepipe|nginx_ingress_controller)_\w+)\b(?:\{[^}]*\})?")
# A quantile consumes `le`, and the series of an Ingress have no `kind`.
NOT_IN_EVERY_RESULT = {"le", "kind"}
PATIENCE = 60


@contextlib.contextmanager
def prometheus(target: str) -> Iterator[str]:
    """Run a Prometheus that scrapes `target` and has the alerts, and give its address."""
    job = {"job_name": "hawsepipe-metrics", "static_configs": [{"targets": [target]}]}
    config = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(FOLDER / "alerts.yaml")],
        "scrape_configs": [job],
    }
    command = ["prometheus", "--config.file=config", "--storage.tsdb.path=data"]
    command += ["--web.listen-address=127.0.0.1:0"]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        Path(folder, "config").write_text(json.dumps(config))
        with log.open("w") as file, subprocess.Popen(command, cwd=folder, stderr=file) as process:
            try:
                eventually("Prometheus is ready", lambda: "is ready" in log.read_text())
                listening = re.compile(r"address=(127\.0\.0\.1:[1-9]\d*)")
                eventually("it has a port", lambda: bool(listening.search(log.read_text())))
                yield listening.findall(log.read_text())[0]
            finally:
                process.kill()


def queries(server: str) -> list[str]:
    """List the dashboard's queries, and each selector in them and in the alerts."""
    dashboard = json.loads((FOLDER / "dashboard.json").read_text())
    whole = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            ((selector, label),) = re.findall(r"^label_values\((.*), (\w+)\)$", variable["query"])
            whole.append(f"count by ({label}) ({selector})")
    for name, value in VARIABLES.items():
        whole = [query.replace(name, value) for query in whole]
    groups = _ask(server, "rules")["groups"]
    alerts = [rule["query"] for group in groups for rule in group["rules"]]
    assert whole and alerts
    return sorted({*whole, *SELECTOR.findall(" ".join(whole + alerts))})


def fruitless(server: str, wanted: list[str]) -> list[str]:
    """Give the queries that still find nothing, once the others have had time to."""
    deadline = time.monotonic() + PATIENCE
    while wanted and time.monotonic() < deadline:
        time.sleep(0.5)
        wanted = [query for query in wanted if not _finds(server, query)]
    return wanted


def _finds(server: str, query: str) -> bool:
    """Tell whether a query gives a number, with the labels that it groups by."""
    groups = re.findall(r" by \(([^)]*)\)", query)
    labels = {label for group in groups for label in group.split(", ")} - NOT_IN_EVERY_RESULT
    return any(
        series["value"][1] != "NaN" and labels <= set(series["metric"])
        for series in _ask(server, f"query?{urlencode({'query': query})}")["result"]
    )


def _ask(server: str, path: str) -> dict[str, Any]:
    url = f"http://{server}/api/v1/{path}"
    with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE) as answer:
        data: dict[str, Any] = json.load(answer)["data"]
        return data
