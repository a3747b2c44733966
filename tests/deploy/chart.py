"""Rendering the Helm chart."""

import json
from typing import Any

from commands import ROOT, run

CHART = str(ROOT / "deploy/chart")


def render(*options: str, **values: object) -> str:
    """Give the chart's objects for some values."""
    return run("helm", "template", "web", CHART, "--values=-", *options, given=json.dumps(values))


def objects(*options: str, **values: object) -> dict[str, Any]:
    """Give the chart's objects by their kind. Of several of one kind, that is the last."""
    # This makes kubectl convert YAML to JSON without a cluster.
    convert = ("patch", "--local", "--filename=-", "--type=merge", "--patch={}")
    rendered = render(*options, **values)
    lines = run("kubectl", *convert, '--output=jsonpath={@}{"\\n"}', given=rendered)
    return {item["kind"]: item for item in map(json.loads, lines.splitlines())}
