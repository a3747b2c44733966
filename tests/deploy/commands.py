"""Running programs, and waiting for conditions."""

import subprocess
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[2]
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
# Only a failing test waits this out, so it suits a starved machine.
PATIENCE = 180


def run(*command: str, given: str | None = None) -> str:
    """Give what a program prints. If it fails, so does the test."""
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, timeout=2 * PATIENCE, check=False
    )
    if done.returncode:
        raise AssertionError(f"{' '.join(command)}:\n{done.stdout}{done.stderr}")
    return done.stdout


def eventually(what: str, condition: Callable[[], bool]) -> None:
    """Wait for a condition. A program that fails, or a port that is closed, counts as not yet."""
    deadline, cause = time.monotonic() + PATIENCE, None
    while time.monotonic() < deadline:
        try:
            if condition():
                return
        except (AssertionError, OSError) as error:
            cause = error
        time.sleep(0.5)
    raise AssertionError(f"gave up waiting until {what}") from cause
